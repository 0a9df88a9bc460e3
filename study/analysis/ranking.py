"""Ranking configurations on validation scores. The seeds of a configuration are one unit."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from study.analysis.race import DEVIATION, ESTIMATE, Estimate
from study.analysis.table import Row
from study.base.text import pluralize, sort_key
from trainables.objective import Objective


@dataclass(frozen=True)
class Standing:
    """One configuration's ended trials in one round."""

    rows: list[Row]
    objective: Objective

    @property
    def configuration(self) -> str:
        return self.rows[0]["configuration"]

    @property
    def arm(self) -> str:
        return self.rows[0]["arm"]

    @property
    def baseline(self) -> bool:
        return self.rows[0]["baseline"]

    def at(self, key: str) -> Any:
        """Its value on this axis."""
        return self.rows[0]["alias" if key == "method" else key]

    def place(self, axis: list[str]) -> list[Any]:
        """A key that sorts arms along these axes."""
        return [sort_key(self.at(key)) for key in axis]

    def varies(self, key: str) -> bool:
        """Whether the study chose its value of this parameter, and not a pin or a default."""
        return key in self.rows[0]["varied"]

    @cached_property
    def complete(self) -> list[Row]:
        return [row for row in self.rows if row["state"] == "complete"]

    @cached_property
    def score(self) -> float:
        return self.mean(self.objective.key("val"))

    @property
    def merit(self) -> float:
        """It is higher for a better score. A race's estimate counts, since its best single draws are lucky ones."""
        return self.objective.merit(self.estimate.score if self.estimate else self.score)

    @property
    def estimate(self) -> Estimate | None:
        """What a race that has ended believes of it."""
        return Estimate(self.rows[0][ESTIMATE], self.rows[0][DEVIATION]) if ESTIMATE in self.rows[0] else None

    @property
    def at_chance(self) -> bool:
        """Whether any seed is. A constant model is as accurate under attack as it is clean, so it would lift a mean."""
        return any(row["at_chance"] for row in self.rows)

    @property
    def eligible(self) -> bool:
        """Whether it may win."""
        return bool(self.complete) and math.isfinite(self.score) and not self.at_chance

    @property
    def best_trial(self) -> Row:
        def rank(row: Row) -> tuple[bool, float, int]:
            return not row["at_chance"], self.objective.merit(row[self.objective.key("val")]), -row["seed"]

        return max(self.complete, key=rank)

    def seeds_in(self, state: str) -> int:
        return sum(row["state"] == state for row in self.rows)

    @property
    def mishaps(self) -> str:
        """Its seeds that gave no sound score, in words; empty if there are none."""
        counts = {state: self.seeds_in(state) for state in ("diverged", "failed")}
        counts["ended at chance"] = sum(row["at_chance"] for row in self.rows)
        seeds = pluralize(len(self.rows), "seed")
        return " and ".join(f"{n} of {seeds} {what}" for what, n in counts.items() if n)

    def by_seed(self, score: str) -> dict[int, float]:
        """A seed that did not complete has the worst value, since dropping it would flatter the rest."""
        worst = 0.0 if score.endswith("accuracy") else self.objective.worst
        return {row["seed"]: row[score] if row["state"] == "complete" else worst for row in self.rows}

    def mean(self, score: str) -> float:
        return fmean(self.by_seed(score).values())

    def values(self, metric: str) -> list[float]:
        """For display: accuracies count lost seeds, and other metrics are those of the seeds that have them."""
        if metric.endswith("accuracy") and all(metric in row for row in self.complete):
            return list(self.by_seed(metric).values())
        return [row[metric] for row in self.complete if row.get(metric) is not None]


def group(rows: Iterable[Row], objective: Objective) -> dict[str, Standing]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["configuration"]].append(row)
    return {name: Standing(members, objective) for name, members in grouped.items()}


def standings(rows: Iterable[Row], objective: Objective) -> list[Standing]:
    """The search's configurations, best first, without the pruned ones. Clean accuracy breaks ties, then the name."""
    searched = (row for row in rows if row["stage"] == "search" and row["counted"])
    ended = group((row for row in searched if row["state"] != "unfinished"), objective)
    return sorted(
        (standing for standing in ended.values() if all(row["state"] != "pruned" for row in standing.rows)),
        key=lambda s: (not s.eligible, -round(s.merit, 9), -round(s.mean("val/clean_accuracy"), 9), s.configuration),
    )


def best_per_arm(ranked: list[Standing]) -> list[Standing]:
    best: dict[str, Standing] = {}
    for standing in ranked:
        best.setdefault(standing.arm, standing)
    return list(best.values())


def in_axis_order(ranked: list[Standing], axis: list[str]) -> list[Standing]:
    """Each arm's best configuration, with the baselines last."""
    return sorted(best_per_arm(ranked), key=lambda arm: (arm.baseline, [] if arm.baseline else arm.place(axis)))


def finalists(ranked: list[Standing], every_arm: bool = False) -> list[Standing]:
    """The winner, the runner-up (or every other arm) and each baseline's best; empty when no axis arm may win.

    Where every arm's accuracy is zero, none is ahead.
    """
    arms = [standing for standing in best_per_arm(ranked) if standing.eligible]
    leaders = [standing for standing in arms if not standing.baseline][: None if every_arm else 2]
    if not leaders or leaders[0].score == leaders[0].objective.worst:
        return []
    return leaders + [standing for standing in arms if standing.baseline]
