"""The configurations that a race chooses among, and how far apart they are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

MANY_ARMS = 20  # more arms than this, of one candidate each, are a range, and this many of them open its race


@dataclass(frozen=True, eq=False)
class Candidates:
    """A race's m configurations. Keep one object for the whole race, since it holds what is derived from them."""

    coordinates: np.ndarray
    """`[m, d]`, with each numeric parameter scaled to 0..1."""
    categorical: np.ndarray
    """`[d]` booleans, true where only equality counts."""
    arms: np.ndarray
    """`[m]` integers."""

    def __len__(self) -> int:
        return len(self.arms)

    @cached_property
    def shuffled(self) -> np.ndarray:
        """The candidates in a fixed order, any beginning of which is a fair sample."""
        return np.random.default_rng(0).permutation(len(self))

    @cached_property
    def has_single_arms(self) -> bool:
        """Whether each candidate is an arm of its own."""
        return bool(self._arm_numbers.max() + 1 == len(self))

    def awaiting_first_trial(self, chosen: np.ndarray) -> np.ndarray:
        """`[m]` booleans: whether a candidate's arm must yet be tried, once those in `chosen` have been."""
        is_open = np.ones(self._arm_numbers.max() + 1, dtype=bool)
        is_open[self._arm_numbers[chosen]] = False
        if self.has_single_arms and np.count_nonzero(~is_open) >= MANY_ARMS:
            return np.zeros(len(self), dtype=bool)
        return is_open[self._arm_numbers]

    def squared_distances(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The squared distances from `rows` to `columns`, along the axis and along the nuisances.

        Unequal categories are 1 apart, as the ends of a numeric parameter are.
        """
        axis, nuisances = np.zeros((2, len(rows), len(columns)))
        for values, is_category, is_axis in zip(self.coordinates.T, self.categorical, self._on_axis, strict=True):
            differences = values[rows, None] - values[columns]
            total = axis if is_axis else nuisances
            total += differences != 0 if is_category else differences**2
        return axis, nuisances

    @cached_property
    def _arm_numbers(self) -> np.ndarray:
        """`[m]`: the arms, numbered from 0 without gaps."""
        return np.unique(self.arms, return_inverse=True)[1]

    @cached_property
    def _on_axis(self) -> np.ndarray:
        """`[d]` booleans, true for the parameters that are constant within each arm."""
        firsts = np.unique(self.arms, return_index=True)[1]
        return (self.coordinates == self.coordinates[firsts[self._arm_numbers]]).all(axis=0)
