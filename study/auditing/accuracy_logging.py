"""Adding `study.evaluate`'s figures to the MLflow runs of the trials that it attacked."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict

from study.auditing.accuracy_lines import WORST_CASE, Line
from study.auditing.attack_choice import AttackChoice
from study.auditing.targets import Targets
from study.base.console import say
from study.base.text import format_value
from study.storage.store import IMPATIENT, MLFLOW_ENVIRONMENT
from study.tracking.mirror_index import MirrorIndex


def log_lines(lines: Sequence[Line], targets: Targets, choice: AttackChoice) -> None:
    """A checkpoint that is no trial's has no run, and is left out. A failure is reported and not raised."""
    store, ledger = targets.store, targets.ledger
    trials = {line.trial for line in lines if line.trial is not None}
    if not (ledger and trials):
        return
    os.environ.update(IMPATIENT | dict(os.environ) | MLFLOW_ENVIRONMENT)
    from study.tracking.experiment import connect, log_metrics

    runs = MirrorIndex.read(store, ledger.folder).runs
    try:
        client = connect(store)
        for trial in trials:
            own = [line for line in lines if line.trial == trial]
            metrics = {_metric_key(line, targets, choice): line.accuracy for line in own}
            log_metrics(client, runs[trial], metrics)
            client.log_dict(runs[trial], {"results": list(map(asdict, own))}, _artifact_path(targets, choice))
    except Exception as error:
        cause = store.hide_credentials(repr(error))[:200]
        say(f"MLflow did not take these figures ({cause}). Launch the study again, then run this again.")


def _metric_key(line: Line, targets: Targets, choice: AttackChoice) -> str:
    """All that a figure depends on is in its key, so that no two overwrite each other."""
    parts = ["evaluate", targets.data.name, f"n_{line.images}", line.attack]
    if line.attack == WORST_CASE:
        parts.append("_".join(sorted(choice.in_worst_case)))
    if "pixels" in line.details:
        parts.append(f"pixels_{line.details['pixels']}")
    if line.eps is not None:
        norm = "" if choice.threats[0].norm == targets.threat.norm else f"{choice.threats[0].norm}_"
        parts.append(f"{norm}eps_{format_value(line.eps)}")
    return "/".join(parts)


def _artifact_path(targets: Targets, choice: AttackChoice) -> str:
    parts = [targets.data.name, len(targets.images), choice.threats[0].norm, *choice.attacks]
    parts += [threat.radius for threat in choice.threats]
    name = re.sub(r"[^\w.-]", "_", "_".join(map(format_value, parts)))
    return f"evaluate/{name[:200]}.json"
