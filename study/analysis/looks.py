"""When the confirm stage looks at its results, and how the 5% of false claims is shared among the looks."""

from dataclasses import dataclass, field, replace
from typing import Self

from study.analysis.intervals import ALPHA

MAX_SEEDS = 10_000
FIRST_SHARE = 0.8
"""The part of `ALPHA` that goes to a study's first series of looks. Most studies have no other."""


def planned_looks(first: int) -> list[int]:
    """Return the seeds that each finalist has at each look."""
    return [seeds for seeds in (first, 2 * first, 4 * first) if seeds <= MAX_SEEDS]


def series_level(earlier: int) -> float:
    """Return the level of a series of looks that follows this many others. However many there are, they sum to 5%."""
    if earlier == 0:
        return ALPHA * FIRST_SHARE
    return ALPHA * (1 - FIRST_SHARE) / (earlier * (earlier + 1))


@dataclass(frozen=True)
class Look:
    """How the claims at one look are tested."""

    level: float = ALPHA
    """The chance of any false claim that this look is allowed."""
    covers_images: bool = True


@dataclass(frozen=True)
class Spending:
    """The looks that a study has taken. A look is named by its round and its number of seeds."""

    levels: dict[tuple[int, int], float] = field(default_factory=dict)
    """The level of each look of every series that has begun, taken or not."""
    series: int = 0
    reached: dict[int, int] = field(default_factory=dict)
    """The seeds at each round's latest look."""
    of_format_1: frozenset[tuple[int, int]] = frozenset()
    """The looks that were printed at the whole 5%, with intervals over seeds alone. They keep that answer."""

    def look(self, round: int, seeds: int) -> Look:
        return Look(self.levels.get((round, seeds), ALPHA), covers_images=(round, seeds) not in self.of_format_1)

    def looks_in_force(self, round: int, asked: list[int], is_planned: bool) -> list[int]:
        """Return the looks that a launch has in this round. It stops at the first that decides every claim."""
        reached = self.reached.get(round, 0)
        later = [seeds for seeds in asked if seeds > reached]
        if is_planned and (round, reached) in self.of_format_1:
            return [reached]
        if is_planned and reached >= 2:
            return [reached, *later]
        return later or ([reached] if reached else [])

    def after(self, round: int, seeds: int, looks: list[int], is_format_1: bool = False) -> Self:
        """Return the spending once the look at `seeds`, which is one of `looks`, has been taken."""
        if seeds <= self.reached.get(round, 0):
            return self
        taken = replace(self, reached=self.reached | {round: seeds})
        if is_format_1:
            taken = replace(taken, of_format_1=self.of_format_1 | {(round, seeds)})
        if seeds < 2 or (round, seeds) in self.levels:  # One seed gives no interval, and so spends nothing.
            return taken
        new = [(round, look) for look in looks if look >= 2 and (round, look) not in self.levels]
        level = ALPHA if is_format_1 else series_level(self.series) / len(new)
        return replace(taken, levels=self.levels | dict.fromkeys(new, level), series=self.series + 1)
