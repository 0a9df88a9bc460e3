"""The trade of clean for robust accuracy along a probe's path of penalties."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple, Self


class Accuracies(NamedTuple):
    clean: float
    robust: float


@dataclass(frozen=True)
class Frontier:
    """Means over seeds."""

    chosen: Accuracies
    """Those of the probes that validation chose."""
    path: list[Accuracies]
    """Those at each penalty that every seed has attacked, from the weakest. It is empty for a trained classifier."""

    @classmethod
    def of(cls, seeds: Sequence[Mapping[str, Any]], split: str) -> Self:
        """`seeds` holds the metrics of each."""

        def mean_of(clean: str, robust: str) -> Accuracies:
            return Accuracies(fmean(seed[clean] for seed in seeds), fmean(seed[robust] for seed in seeds))

        found = [re.fullmatch(f"frontier/{split}/(.+)/robust", key) for key in seeds[0]]
        penalties = [match[1] for match in found if match and all(match[0] in seed for seed in seeds)]
        prefixes = [f"frontier/{split}/{penalty}" for penalty in sorted(penalties, key=float)]
        path = [mean_of(f"{prefix}/clean", f"{prefix}/robust") for prefix in prefixes]
        return cls(mean_of(f"{split}/clean_accuracy", f"{split}/robust_accuracy"), path)

    def robust_at(self, clean: float) -> float:
        """Return the most robust accuracy that comes with at least this clean one, which is at most the chosen one.

        A straight line joins neighbouring penalties.
        """
        reached = [point.robust for point in (self.chosen, *self.path) if point.clean >= clean]
        for first, second in pairwise(self.path):
            if min(first.clean, second.clean) < clean < max(first.clean, second.clean):
                share = (clean - first.clean) / (second.clean - first.clean)
                reached.append(first.robust + share * (second.robust - first.robust))
        return max(reached)


@dataclass(frozen=True)
class EqualCleanMargin:
    """The winner's robust accuracy and another's, at the lower of their two clean accuracies."""

    clean_accuracy: float
    ours: float
    theirs: float

    @classmethod
    def between(cls, ours: Frontier, theirs: Frontier) -> Self:
        clean = min(ours.chosen.clean, theirs.chosen.clean)
        return cls(clean, ours.robust_at(clean), theirs.robust_at(clean))

    @property
    def margin(self) -> float:
        return self.ours - self.theirs
