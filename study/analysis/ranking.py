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
from study.base.text import pluralize, sort_key, split_key
from trainables.objective import Objective, format_metric, metric_label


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
        return self.rows[0]["alias" if key == "method" else split_key(key)[1]]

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

    @cached_property
    def missed_floors(self) -> dict[str, float]:
        """Its mean on validation, in each metric where that is under the floor."""
        means = {f"val/{name}": self.mean(f"val/{name}") for name in self.objective.floors}
        return {name: means[f"val/{name}"] for name in self.objective.missed_floors(means)}

    @property
    def eligible(self) -> bool:
        """Whether it may win."""
        return self.is_sound and not self.missed_floors

    @property
    def is_sound(self) -> bool:
        """Whether it has a score that means something."""
        return bool(self.complete) and math.isfinite(self.score) and not self.at_chance

    @property
    def best_trial(self) -> Row:
        def rank(row: Row) -> tuple[bool, bool, float, int]:
            merit = self.objective.merit(row[self.objective.key("val")])
            return not row["at_chance"], not self.objective.missed_floors(row), merit, -row["seed"]

        return max(self.complete, key=rank)

    def seeds_in(self, state: str) -> int:
        return sum(row["state"] == state for row in self.rows)

    @property
    def mishaps(self) -> str:
        """Its seeds that gave no sound score and the floors that it misses, in words; empty if there are none."""
        counts = {state: self.seeds_in(state) for state in ("diverged", "failed")}
        counts["ended at chance"] = sum(row["at_chance"] for row in self.rows)
        seeds = pluralize(len(self.rows), "seed")
        phrases = [f"{n} of {seeds} {what}" for what, n in counts.items() if n]
        for name, mean in self.missed_floors.items() if self.complete else ():
            shown, floor = format_metric(name, mean), self.objective.floors[name]
            phrases.append(f"{metric_label(name)} is {shown} on validation, under the floor of {floor:g}")
        return " and ".join(phrases)

    def by_seed(self, score: str) -> dict[int, float]:
        """A seed that did not complete has the worst value, since dropping it would flatter the rest."""
        worst = self.objective.worst_of(score)
        return {row["seed"]: row[score] if row["state"] == "complete" else worst for row in self.rows}

    def mean(self, score: str) -> float:
        return fmean(self.by_seed(score).values())

    def values(self, metric: str) -> list[float]:
        """For display: accuracies count lost seeds, and other metrics are those of the seeds that have them."""
        if self.objective.worst_of(metric) == 0 and all(metric in row for row in self.complete):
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

    def rank(standing: Standing) -> tuple[Any, ...]:
        clean = standing.mean("val/clean_accuracy")
        merit = float(f"{standing.merit:.12g}")  # Equal means can differ by rounding.
        return not standing.eligible, not standing.is_sound, -merit, -round(clean, 9), standing.configuration

    return sorted(
        (standing for standing in ended.values() if all(row["state"] != "pruned" for row in standing.rows)),
        key=rank,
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
