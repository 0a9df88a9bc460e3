"""What a race may spend, and how it ended."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from study.base.text import pluralize
from trainables.errors import BadInput
from trainables.objective import Objective

ESTIMATE, DEVIATION = "race_estimate", "race_deviation"
"""The columns of the results table that hold an `Estimate`."""
SECONDS_IN = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Budget:
    """The most that a race's search may spend over all its launches. One of the two is set, but in `USUAL_BUDGET`."""

    trials: int | None = None
    seconds: float | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        typed = text.strip().lower()
        if re.fullmatch(r"[0-9]+", typed) and int(typed) > 0:
            return cls(trials=int(typed))
        time = re.fullmatch(r"([0-9]*\.?[0-9]+) *(d|days?|h|hours?|m|mins?|minutes?|s|secs?|seconds?)", typed)
        if time and float(time[1]) > 0:
            return cls(seconds=float(time[1]) * SECONDS_IN[time[2][0]])
        raise BadInput(f"--budget takes a number of trials or a time, such as 200, 90m or 8h, and got {text!r}")

    def __str__(self) -> str:
        """Return it as `--budget` takes it."""
        if self.seconds is None:
            return str(self.trials)
        unit = next((unit for unit, length in SECONDS_IN.items() if self.seconds % length == 0), "s")
        return f"{self.seconds / SECONDS_IN[unit]:f}".rstrip("0").rstrip(".") + unit

    def in_words(self) -> str:
        return pluralize(self.trials, "trial") if self.trials else str(self)


USUAL_BUDGET = Budget()
"""What a race asks for without `--budget`. Its search works out how much that is."""


class Estimate(NamedTuple):
    """The model's belief about a configuration's mean validation score."""

    score: float
    deviation: float


@dataclass(frozen=True, kw_only=True)
class RaceResult:
    """The log keeps this, so that a later release's model changes no stored answer."""

    trials: int
    seconds: float
    settled: bool
    ties: list[str]
    unresolved: list[str]
    """The arms that may be the best, and have too few trials to say."""
    trials_to_settle: int
    estimates: dict[str, Estimate]
    """These are keyed by the names of the configurations that were tried."""
    arm_estimates: dict[str, Estimate]
    """For each arm on the axis, that of its most promising configuration, tried or not."""


def tolerance(objective: Objective, best: float = 0.0) -> float:
    """Return the lead that counts as none: one point, one nat, or for a metric of unknown scale 1% of the `best`."""
    return 1 / objective.units_in_one if objective.unit else max(0.01 * abs(best), 1e-12)


def tolerance_in_words(objective: Objective) -> str:
    return f"1 {objective.unit.removesuffix('s')}" if objective.unit else "1%"
