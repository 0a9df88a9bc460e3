"""`--prune`: Optuna's median rule, within one arm's nuisance points or one range search."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Literal

import optuna
from optuna.trial import TrialState, create_trial

from study.planning.distributions import points
from study.planning.plan import Plan
from study.storage.ledger import Ledger
from study.storage.records import Configuration, Record
from trainables.training.rungs import rung_epochs

FEWEST_FINISHED = 2
"""Of a group, before any of it is pruned."""


class MedianRule:
    """A trial is compared only with the finished trials of its own group."""

    def __init__(self, direction: Literal["maximize", "minimize"]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.pruner = optuna.pruners.MedianPruner(n_startup_trials=FEWEST_FINISHED)
        self.finished: dict[Hashable, optuna.Study] = defaultdict(lambda: optuna.create_study(direction=direction))

    def note(self, group: Hashable, rungs: dict[int, float]) -> None:
        self.finished[group].add_trial(create_trial(value=0.0, intermediate_values=rungs))  # No final value is read.

    def condemns(self, group: Hashable, rung: int, score: float) -> bool:
        trial = create_trial(state=TrialState.RUNNING, intermediate_values={rung: score})
        return self.pruner.prune(self.finished[group], trial)


class Pruner:
    """A configuration's seeds are one unit: its first seed is judged, and the others share its fate."""

    def __init__(self, ledger: Ledger) -> None:
        self.objective = ledger.definition.objective
        self.rule = MedianRule(self.objective.direction)
        for record in ledger.records:
            self.note(record)

    def note(self, record: Record) -> None:
        """Call this once when a trial has ended. One that misses a floor sets no standard for the others."""
        if record.state == "complete" and record.rungs and not self.objective.missed_floors(record.metrics):
            self.rule.note(_group(record.slot.configuration), record.rungs)

    def condemns(self, record: Record, rung: int) -> bool:
        return self.rule.condemns(_group(record.slot.configuration), rung, record.rungs[rung])


def is_pruned(ledger: Ledger, configuration: Configuration) -> bool:
    first = ledger.by_key.get((configuration.name, 0, 0))
    return first is not None and first.state == "pruned"


def why_pruning_cannot_fire(plan: Plan, sampled: list[int]) -> str | None:
    """`sampled` has the number of configurations in each range that an even grid searches."""
    nuisance_points = len(points(plan.space.nuisance, min(plan.request.trials, FEWEST_FINISHED + 1)))
    if max([nuisance_points, *sampled]) <= FEWEST_FINISHED:
        return (
            f"{FEWEST_FINISHED} configurations of an arm must finish first, and none has more; "
            "it needs a nuisance with more values, or more --trials"
        )
    if not any(_may_have_rungs(plan, configuration) for configuration, _ in plan.space.surveyed):
        return "trials are scored at a quarter and a half, and these are too short, or are still warming up then"
    return None


def _may_have_rungs(plan: Plan, configuration: Configuration) -> bool:
    method = plan.weightless_method(configuration)
    return method is None or bool(rung_epochs(method))


def _group(configuration: Configuration) -> str | None:
    return None if configuration.from_range else configuration.arm
