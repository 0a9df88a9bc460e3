"""Accuracies under named attacks: computing them, and showing and logging them."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from study.analysis.intervals import binomial_interval
from study.auditing.attacker import Attacker, Job
from study.auditing.targets import Target, Targets
from study.base.console import say
from study.base.interrupt import Interrupt
from study.base.text import format_value
from study.execution.nodes import find_workers
from study.planning import settings
from study.planning.distributions import label, listed_values
from study.storage.store import IMPATIENT, MLFLOW_ENVIRONMENT, unwritable
from study.tracking.mirror_index import MirrorIndex
from trainables.attacks.catalogue import ATTACKS
from trainables.attacks.color import require_color
from trainables.attacks.job import Outcome
from trainables.config import bounded
from trainables.errors import BadInput

L2_RADIUS = 0.5


@dataclass(frozen=True)
class Radii:
    """Declared as parameters, so that `--eps` is read as `--set eps=` is."""

    eps: float = bounded(0.0, 0)


@dataclass(frozen=True, kw_only=True)
class Line:
    checkpoint: str
    arm: str
    trial: int | None
    attack: str
    norm: str
    eps: float | None
    accuracy: float
    low: float
    high: float
    images: int
    details: dict[str, Any] = field(default_factory=dict)


class Evaluation:
    def __init__(self, targets: Targets, names: Sequence[str], typed_radii: Sequence[str], pixels: int) -> None:
        self.targets = targets
        self.attacks = {name: ATTACKS[name] for name in names}
        if one_pixel := self.attacks.get("one-pixel"):
            self.attacks["one-pixel"] = replace(one_pixel, settings={**one_pixel.settings, "pixels": pixels})
        if "color" in names:
            require_color(targets.data.shape[0])
        given = _parse_radii(typed_radii)
        self.radii = {"L∞": given or [targets.eps], "L2": given or [L2_RADIUS]}
        if max(self.radii["L∞"]) > 1 and any(attack.norm == "L∞" for attack in self.attacks.values()):
            raise BadInput(f"eps={max(given):g} is over 1, and pixels lie in 0..1; did you mean {max(given):g}/255?")
        self.jobs = [
            (member, Job(member.checkpoint, name, attack, eps))
            for member in targets.members
            for name, attack in self.attacks.items()
            for eps in (self.radii["L∞"] if attack.norm == "L∞" else [0.0])
        ]
        folder = targets.ledger.attacks if targets.ledger else targets.store.root / ".attacks"
        self.attacker = Attacker((job for _, job in self.jobs), targets.methods, targets.images, folder)

    def attack(self) -> int | None:
        """Do what is not yet done, and return the signal that cut it short, if one did."""
        if not (missing := len(self.attacker.missing)):
            return None
        self.targets.store.require_writable()
        interrupt, methods = Interrupt(), self.targets.methods
        with find_workers(methods.values(), self.targets.gpu_share) as workers:
            interrupt.listen()
            workers.limit_to(missing)
            hardware = workers.describe().removesuffix(", bf16")  # attacks are always float32
            say(f"{missing} of {len(self.attacker.slices)} slices to attack, on {hardware}")
            workers.start("study.auditing.attacker")
            try:
                self.attacker.run(workers, interrupt)
            except OSError as error:
                raise unwritable(self.attacker.folder, error) from error
        return interrupt.signal

    @cached_property
    def lines(self) -> list[Line]:
        done = list(zip(self.jobs, self.attacker.outcomes(), strict=True))
        return [
            line
            for member in self.targets.members
            for line in self._lines(member, [(job, outcome) for (whose, job), outcome in done if whose == member])
        ]

    def _lines(self, member: Target, done: list[tuple[Job, Outcome]]) -> Iterator[Line]:
        def line(attack: str, flags: Any, norm: str = "", eps: float | None = None, **details: Any) -> Line:
            accuracy, images = float(np.mean(flags)), len(self.targets.images)
            low, high = binomial_interval(accuracy, images)
            whose = {"checkpoint": str(member.checkpoint), "arm": member.name, "trial": member.trial}
            figures = {"accuracy": accuracy, "low": low, "high": high, "images": images}
            return Line(**whose, attack=attack, norm=norm, eps=eps, **figures, details=details)  # type: ignore[arg-type]

        yield line("clean", done[0][1].clean)
        for eps in self.radii["L∞"]:
            alike = [(job, outcome) for job, outcome in done if job.attack.norm == "L∞" and job.eps == eps]
            for job, outcome in alike:
                custom = job.name == "autoattack" and next(iter(self.targets.data.classes.values())) < 4
                warnings = {"warnings": outcome.warnings} if outcome.warnings else {}
                yield line(job.name + "-custom" * custom, outcome.robust, "L∞", eps, **job.attack.settings, **warnings)
            if alike:
                yield line("worst-case", np.all([outcome.robust[0] for _, outcome in alike], axis=0), "L∞", eps)
        for job, outcome in done:
            if job.attack.norm == "L2":
                distances = np.where(outcome.robust[0], math.inf, outcome.distances)[outcome.clean]
                median = float(np.median(distances)) if len(distances) else math.inf
                details = {**job.attack.settings, "median_distance": median if math.isfinite(median) else None}
                for eps in self.radii["L2"]:
                    unbroken = np.logical_or(outcome.robust[0], np.greater(outcome.distances, eps)) & outcome.clean
                    yield line(job.name, unbroken, "L2", eps, **details)
            elif not job.attack.norm:
                spread = {"draws": job.attack.draws, "deviation": float(np.mean(outcome.robust, 1).std())}
                yield line(
                    job.name,
                    outcome.robust,
                    "",
                    None,
                    **job.attack.settings,
                    **(spread if job.attack.draws > 1 else {}),
                )

    def as_json(self) -> dict[str, Any]:
        ledger = self.targets.ledger
        about = {"study": ledger.folder.name if ledger else None, "data": self.targets.data.name}
        return about | {"tracking_uri": self.targets.store.tracking_uri, "results": list(map(asdict, self.lines))}

    def as_text(self) -> str:
        ledger, text = self.targets.ledger, []
        scale = f", {ledger.study['definition']['scale']} scale" if ledger else ""
        for line in self.lines:
            if line.attack == "clean":
                trial = "" if line.trial is None else f" (trial {line.trial})"
                text += ["", f"{line.arm}{trial} on the test split of {self.targets.data.name}{scale}"]
                text.append(f"  {'attack':<18}{'radius':<14}{'accuracy':<10}{'95% interval':<16}{'images':<8}details")
            radius = "" if line.eps is None else f"{line.norm} {line.eps:.4g}"
            figures = f"{line.accuracy:<10.3f}{f'{line.low:.3f} to {line.high:.3f}':<16}{line.images:<8,}"
            text.append(f"  {line.attack:<18}{radius:<14}{figures}{label(line.details)}".rstrip())
        return "\n".join(text[1:])

    def log_to_mlflow(self) -> None:
        store, ledger = self.targets.store, self.targets.ledger
        if not (ledger and (trials := {line.trial for line in self.lines if line.trial is not None})):
            return
        os.environ.update(IMPATIENT | dict(os.environ) | MLFLOW_ENVIRONMENT)
        from study.tracking.experiment import connect, log_metrics

        runs = MirrorIndex.read(store, ledger.folder).runs
        try:
            client = connect(store)
            for trial in trials:
                lines = [line for line in self.lines if line.trial == trial]
                log_metrics(client, runs[trial], {self._key(line): line.accuracy for line in lines})
                client.log_dict(
                    runs[trial], {"results": list(map(asdict, lines))}, f"evaluate/{self._file(lines)}.json"
                )
        except Exception as error:
            cause = store.hide_credentials(repr(error))[:200]
            say(f"MLflow did not take these figures ({cause}). Launch the study again, then run this again.")

    def _key(self, line: Line) -> str:
        """All that a figure depends on is in its name, so that no two overwrite each other."""
        variant = f"/pixels_{line.details['pixels']}" if "pixels" in line.details else ""
        if line.attack == "worst-case":
            variant = "/" + "_".join(sorted(name for name, attack in self.attacks.items() if attack.norm == "L∞"))
        radius = "" if line.eps is None else f"/eps_{format_value(line.eps)}"
        return f"evaluate/{self.targets.data.name}/n_{line.images}/{line.attack}{variant}{radius}"

    def _file(self, lines: list[Line]) -> str:
        parts = [self.targets.data.name, lines[0].images, *self.attacks, *self.radii["L∞"]]
        return re.sub(r"[^\w.-]", "_", "_".join(map(format_value, parts)))[:200]


def _parse_radii(typed: Sequence[str]) -> list[float]:
    if not typed:
        return []
    text = settings.split_settings(f"eps={value}" for value in typed)["eps"]
    if not (values := listed_values(settings.distribution(Radii.__dataclass_fields__["eps"], text))):
        raise BadInput(f"--eps {text} is a range; list the radii, as in --eps 0.05,0.1")
    return list(values)
