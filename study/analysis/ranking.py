"""Ranking configurations on validation scores. The seeds of a configuration are one unit."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from study.analysis.table import Row


@dataclass(frozen=True)
class Standing:
    """One configuration's ended trials in one round."""

    rows: list[Row]
    objective: str

    @property
    def configuration(self) -> str:
        return self.rows[0]["configuration"]

    @property
    def arm(self) -> str:
        return self.rows[0]["arm"]

    @property
    def baseline(self) -> bool:
        return self.rows[0]["baseline"]

    @property
    def complete(self) -> list[Row]:
        return [row for row in self.rows if row["state"] == "complete"]

    @property
    def score(self) -> float:
        return self.mean(f"val/{self.objective}")

    def by_seed(self, accuracy: str) -> dict[int, float]:
        """A seed that did not complete scores 0: dropping it would flatter the rest."""
        return {row["seed"]: row[accuracy] if row["state"] == "complete" else 0.0 for row in self.rows}

    def mean(self, accuracy: str) -> float:
        return fmean(self.by_seed(accuracy).values())


def group(rows: Iterable[Row], objective: str) -> dict[str, Standing]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["configuration"]].append(row)
    return {name: Standing(members, objective) for name, members in grouped.items()}


def standings(rows: Iterable[Row], objective: str) -> list[Standing]:
    """The search's configurations, best first. Clean accuracy breaks ties, then the name."""
    ended = group((row for row in rows if row["stage"] == "search" and row["state"] != "unfinished"), objective)
    return sorted(
        ended.values(),
        key=lambda s: (not s.complete, -round(s.score, 9), -round(s.mean("val/clean_accuracy"), 9), s.configuration),
    )


def best_per_arm(ranked: list[Standing]) -> list[Standing]:
    best: dict[str, Standing] = {}
    for standing in ranked:
        best.setdefault(standing.arm, standing)
    return list(best.values())


def finalists(ranked: list[Standing]) -> list[Standing]:
    """The winner, the runner-up arm and each baseline's best; empty when no axis arm has completed a trial."""
    arms = [standing for standing in best_per_arm(ranked) if standing.complete]
    leaders = [standing for standing in arms if not standing.baseline][:2]
    return leaders + [standing for standing in arms if standing.baseline] if leaders else []
