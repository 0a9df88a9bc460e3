"""What a race chooses among. The axis is one contest, and each baseline is one of its own."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from search_spaces import Arm
from study.analysis.race_model import Candidates, Posterior, fit
from study.base.text import in_order
from study.planning.budgets import EVEN_GRID
from study.planning.distributions import Space, grid_size, has_range, listed_values, points
from study.planning.search_space import SearchSpace
from study.scheduling.race_evidence import Evidence, contenders
from study.scheduling.race_sampler import RaceStudy
from study.storage.records import Configuration, Slot
from trainables.config import Params
from trainables.errors import BadInput

MOST_CANDIDATES = 20_000
NUISANCE_POINTS = (1, 7, 31, 63)
"""The points that stand for no, one, two, and three or more ranges. At these counts a Sobol sequence is even."""
RANGE_POINTS = 255
"""The points that stand for a range on the axis, together with the nuisances."""
THREADS = ThreadpoolController()
"""The workers hold every core, so a second thread for these small matrices would only wait."""


class Result(NamedTuple):
    slot: Slot
    evidence: Evidence


@dataclass(frozen=True)
class Contest:
    configurations: list[Configuration]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {configuration.name: number for number, configuration in enumerate(self.configurations)}

    @cached_property
    def arms(self) -> list[str]:
        """The name of each of the model's arms. Beside a range, each listed configuration is one of those too."""
        names = [configuration.arm for configuration in self.configurations]
        return names if self.has_range else list(dict.fromkeys(names))

    @cached_property
    def has_range(self) -> bool:
        return any(configuration.from_range for configuration in self.configurations)

    @cached_property
    def candidates(self) -> Candidates:
        """A number's coordinate is its rank among the values, which suits 0.9, 0.99, 0.999 and logarithmic ranges."""
        keys = list(dict.fromkeys(key for configuration in self.configurations for key in configuration.varied))
        coordinates, categorical = np.full((len(self.configurations), len(keys)), 0.5), np.zeros(len(keys), bool)
        for column, key in enumerate(keys):
            values = {row: found.values[key] for row, found in enumerate(self.configurations) if key in found.varied}
            ranks = {value: rank for rank, value in enumerate(in_order(set(values.values())))}
            categorical[column] = any(value is None or isinstance(value, str | bool) for value in ranks)
            for row, value in values.items():
                coordinates[row, column] = ranks[value] / max(1, len(ranks) - 1)
        if self.has_range:
            return Candidates(coordinates, categorical, np.arange(len(self.configurations)))
        arm_numbers = {arm: number for number, arm in enumerate(self.arms)}
        return Candidates(coordinates, categorical, np.array([arm_numbers[c.arm] for c in self.configurations]))

    @cached_property
    def study(self) -> RaceStudy:
        return RaceStudy(self.candidates)

    def holds(self, slot: Slot) -> bool:
        return slot.configuration.name in self.numbers

    def posterior(self, results: Sequence[Result]) -> Posterior | None:
        """Return what the results say of this contest, or None while it has no score."""
        own = [result for result in results if self.holds(result.slot)]
        tried = [self.numbers[result.slot.configuration.name] for result in own]
        merits = [result.evidence.merit for result in own]
        if not any(map(math.isfinite, merits)):
            return None
        with THREADS.limit(limits=1):
            may_lead = contenders(self.candidates, tried, [result.evidence for result in own])
            return fit(self.candidates, tried, merits, may_lead)

    def choose(self, results: Sequence[Result], unread: Sequence[Slot]) -> Configuration:
        told = {slot.key: (self.numbers[slot.configuration.name], seen) for slot, seen in results if self.holds(slot)}
        pending = {slot.key: self.numbers[slot.configuration.name] for slot in unread if self.holds(slot)}
        with THREADS.limit(limits=1):
            return self.configurations[self.study.ask(told, pending)]

    def open(self, arms: set[str], results: Sequence[Result], unread: Sequence[Slot]) -> Configuration:
        """Choose in one of these untried arms. The policy alone would take a long list for a range, and skip some."""
        chosen = self.choose(results, unread)
        return chosen if chosen.arm in arms else self.first_of(arms)

    def first_of(self, arms: Collection[str]) -> Configuration:
        """Return the first of these arms, at the middle of its ranges."""
        return next(found for found in self.configurations if found.arm in arms)


def axis_contest(space: SearchSpace, axes: list[Space]) -> Contest:
    return _contest(configuration for axis in axes for configuration in _on_axis(space, axis))


def baseline_contest(space: SearchSpace, axes: list[Space], baseline: Arm) -> Contest:
    tuned = [{key: axis[key] for key in space.axis_of(baseline)} | space.nuisance_of(baseline) for axis in axes]
    return _contest(space.configuration(point, baseline) for own in tuned for point in _spanning(own))


def tuning_of(configuration: Configuration) -> str:
    """Name the effort that a baseline must match: one arm's trials, or all that one method has in a range."""
    return configuration.alias if configuration.from_range else configuration.arm


def largest_tuning(slots: Sequence[Slot]) -> int:
    efforts = Counter(tuning_of(slot.configuration) for slot in slots if not slot.configuration.baseline)
    return max(efforts.values(), default=0)


def _on_axis(space: SearchSpace, axis: Space) -> Iterator[Configuration]:
    if has_range(axis):
        drawn = points(axis | space.nuisance_of(None), RANGE_POINTS)
        yield from (space.configuration(point, sampled=True) for point in drawn)
        return
    usual = {arm.name: _spanning(space.nuisance_of(arm)) for arm in space.arms}
    fitted = {arm.name: _spanning(space.nuisance_of(arm) | space.fitted) for arm in space.arms}
    for cell in _spanning(axis):
        by_arm = fitted if space.fits(cell) else usual
        yield from (space.configuration(cell | point) for point in by_arm[space.arm_at(cell).name])


def _spanning(space: Space) -> list[Params]:
    """Return every combination of the listed values, at each of the points that stand for the ranges."""
    lists = {key: choice for key, choice in space.items() if listed_values(choice)}
    ranges = {key: choice for key, choice in space.items() if key not in lists}
    drawn = points(ranges, NUISANCE_POINTS[min(len(ranges), len(NUISANCE_POINTS) - 1)])
    _require_within_limit(grid_size(lists) * len(drawn))
    return [cell | point for cell, point in product(points(lists, grid_size(lists)), drawn)]


def _contest(configurations: Iterator[Configuration]) -> Contest:
    by_name: dict[str, Configuration] = {}
    for configuration in configurations:
        by_name.setdefault(configuration.name, configuration)
        _require_within_limit(len(by_name))
    return Contest(list(by_name.values()))


def _require_within_limit(candidates: int) -> None:
    if candidates > MOST_CANDIDATES:
        raise BadInput(
            f"that gives a race over {MOST_CANDIDATES:,} configurations to choose among, which is the limit; "
            f"list fewer values, or give the axis as a range; {EVEN_GRID}"
        )
