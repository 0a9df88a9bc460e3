"""`--prune`: Optuna's median rule, within one arm's nuisance points or one range search."""

from collections import defaultdict

import optuna
from optuna.trial import TrialState, create_trial

from study.storage.ledger import Ledger
from study.storage.records import Configuration, Record

FEWEST_FINISHED = 2
"""Of a group, before any of it is pruned."""


class Pruner:
    """A configuration's seeds are one unit: its first seed is judged, and the others share its fate."""

    def __init__(self, ledger: Ledger) -> None:
        self.rule = optuna.pruners.MedianPruner(n_startup_trials=FEWEST_FINISHED)
        direction = ledger.definition.objective.direction
        self.finished: dict[str | None, optuna.Study] = defaultdict(lambda: optuna.create_study(direction=direction))
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        for record in ledger.records:
            self.note(record)

    def note(self, record: Record) -> None:
        """Call this once when a trial has ended."""
        if record.state == "complete" and record.rungs:
            trial = create_trial(value=0.0, intermediate_values=record.rungs)  # the rule reads no final value
            self.finished[_group(record.slot.configuration)].add_trial(trial)

    def condemns(self, record: Record, rung: int) -> bool:
        """Whether it lies under the median of its group's finished trials at this rung."""
        trial = create_trial(state=TrialState.RUNNING, intermediate_values={rung: record.rungs[rung]})
        return self.rule.prune(self.finished[_group(record.slot.configuration)], trial)


def is_pruned(ledger: Ledger, configuration: Configuration) -> bool:
    first = ledger.by_key.get((configuration.name, 0, 0))
    return first is not None and first.state == "pruned"


def _group(configuration: Configuration) -> str | None:
    return None if configuration.from_range else configuration.arm
