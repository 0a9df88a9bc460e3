"""Optuna's distributions: their points, and the form in which they are stored."""

import math
from collections.abc import Mapping
from itertools import islice, product
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from torch.quasirandom import SobolEngine

from study.analysis.definition import Dimension
from study.base.text import format_value, label
from trainables.config import Params

Space = dict[str, BaseDistribution]

SURVEYED = 64


def as_dimension(choice: BaseDistribution) -> Dimension:
    """Return the form in which it is stored, and which needs no Optuna to read."""
    if isinstance(choice, FloatDistribution | IntDistribution):
        return Dimension(values=[], low=choice.low, high=choice.high, log=choice.log)
    values = list(listed_values(choice))
    return Dimension(values=values, low=values[0], high=values[-1])


def as_distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.values:
        return CategoricalDistribution(dimension.values)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, dimension.high, log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def as_dimensions(space: Space) -> dict[str, Dimension]:
    return {key: as_dimension(choice) for key, choice in space.items()}


def as_space(dimensions: Mapping[str, Dimension]) -> Space:
    return {key: as_distribution(dimension) for key, dimension in dimensions.items()}


def describe(choice: BaseDistribution) -> str:
    return as_dimension(choice).as_setting()


def varied(space: Space) -> dict[str, str]:
    return {key: describe(choice) for key, choice in space.items()}


def listed_values(choice: BaseDistribution) -> tuple[Any, ...]:
    """Return a list's values. A range has none."""
    return choice.choices if isinstance(choice, CategoricalDistribution) else ()


def has_range(space: Space) -> bool:
    return not all(map(listed_values, space.values()))


def contains(space: Space, values: Mapping[str, Any]) -> bool:
    return all(
        choice.low <= values[key] <= choice.high
        if isinstance(choice, FloatDistribution | IntDistribution)
        else format_value(values[key]) in map(format_value, listed_values(choice))
        for key, choice in space.items()
        if key in values  # a method may lack a nuisance parameter
    )


def grid_size(space: Space) -> int:
    """The number of combinations of the listed parameters."""
    return math.prod(len(listed_values(choice)) or 1 for choice in space.values())


def points(space: Space, n: int) -> list[Params]:
    """The first `n` distinct points, or all there are. Asking for more keeps the earlier ones.

    Lists cycle through their combinations. Ranges follow an unscrambled Sobol sequence, which starts in the middle
    and is the same in every library and version.
    """
    lists = {key: values for key, choice in space.items() if (values := listed_values(choice))}
    ranges = {key: choice for key, choice in space.items() if isinstance(choice, FloatDistribution | IntDistribution)}
    combinations = [dict(zip(lists, values, strict=True)) for values in islice(product(*lists.values()), n)]
    if not ranges:
        return combinations

    found: dict[str, Params] = {}
    # Whole numbers repeat, so draw plenty more than n.
    for shares in SobolEngine(len(ranges)).fast_forward(1).draw(4 * n + 1024).tolist():
        drawn = {key: _along(choice, share) for (key, choice), share in zip(ranges.items(), shares, strict=True)}
        drawn |= combinations[len(found) % len(combinations)]
        point: Params = {key: drawn[key] for key in space}
        found.setdefault(label(point), point)
        if len(found) == n:
            break
    return list(found.values())


def survey(space: Space) -> list[Params]:
    """A few points from all over `space`. The first points of a large grid would hold some lists at one value."""
    found = points(space, SURVEYED)
    return found + [found[0] | {key: v} for key, choice in space.items() for v in listed_values(choice)[1:SURVEYED]]


def _along(choice: FloatDistribution | IntDistribution, share: float) -> Any:
    whole = isinstance(choice, IntDistribution)
    low, high = choice.low - whole / 2, choice.high + whole / 2
    position = low * (high / low) ** share if choice.log else low + (high - low) * share
    return min(max(round(position) if whole else float(format_value(position)), choice.low), choice.high)
