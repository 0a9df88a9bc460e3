"""What a race believes about every candidate: a Gaussian process over the axis and the nuisances."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular

# The covariance's settings are chosen among these, by marginal likelihood. Lengths are in units of a parameter's range.
AXIS_LENGTHS = (0.5, 1.5, 5.0)
NUISANCE_LENGTHS = (0.3, 0.8)
NOISE_RATIOS = (0.001, 0.005, 0.025, 0.12, 0.6, 3.0)  # a seed's variance over the surface's
OWN_SHARE = 0.25  # the variance that a candidate shares with no neighbour, over a seed's
LEVEL_VARIANCE = 1.0  # of the surface's overall level, over the surface's
PRIOR_SEEDS = 3.0  # how many of a candidate's own seeds the pooled noise is worth
PLAUSIBLE = 2.0  # in deviations
MOST_ANCHORS = 160
MOST_FOR_LIKELIHOOD = 64
MANY_ARMS = 20


@dataclass(frozen=True, eq=False)
class Candidates:
    """The m configurations that a race chooses among."""

    coordinates: np.ndarray
    """`[m, d]`, with each numeric parameter scaled to 0..1."""
    categorical: np.ndarray
    """`[d]` booleans, true where only equality counts."""
    arms: np.ndarray
    """`[m]` integers."""

    def __len__(self) -> int:
        return len(self.arms)

    @cached_property
    def is_range(self) -> bool:
        """Whether the axis is a range: many arms of one candidate each, which need not all be tried."""
        return len(self) > MANY_ARMS and len(np.unique(self.arms)) == len(self)

    @cached_property
    def on_axis(self) -> np.ndarray:
        """`[d]` booleans, true for the parameters that are constant within each arm."""
        _, first, arm_of = np.unique(self.arms, return_index=True, return_inverse=True)
        return (self.coordinates == self.coordinates[first[arm_of]]).all(axis=0)

    @cached_property
    def shuffled(self) -> np.ndarray:
        """The candidates in a fixed order, any beginning of which is a fair sample."""
        return np.random.default_rng(0).permutation(len(self))

    def squared_distances(self, rows: np.ndarray, columns: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """The squared distances from `rows` to `columns` in the `parameters`. Unequal categories are 1 apart."""
        numeric = self.coordinates[:, parameters & ~self.categorical].astype(float)
        norms = (numeric**2).sum(axis=1)
        squares = np.maximum(norms[rows, None] + norms[columns] - 2 * numeric[rows] @ numeric[columns].T, 0)
        for category in self.coordinates[:, parameters & self.categorical].T:
            squares += category[rows, None] != category[columns]
        return squares


def matern(squared_distances: np.ndarray) -> np.ndarray:
    """The Matérn-5/2 correlation."""
    scaled = np.sqrt(5 * squared_distances)
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)


@dataclass(frozen=True, eq=False)
class Posterior:
    mean: np.ndarray
    factor: np.ndarray
    own_variance: np.ndarray
    noise: np.ndarray
    counts: np.ndarray
    candidates: Candidates
    may_lead: np.ndarray

    @cached_property
    def deviation(self) -> np.ndarray:
        return np.sqrt((self.factor**2).sum(axis=1) + self.own_variance)

    @cached_property
    def leader(self) -> int:
        tried = np.flatnonzero((self.counts > 0) & self.may_lead)
        if not len(tried):
            tried = np.flatnonzero(self.counts)
        return int(tried[self.mean[tried].argmax()])

    def covariance_with(self, candidate: int) -> np.ndarray:
        covariance = self.factor @ self.factor[candidate]
        covariance[candidate] += self.own_variance[candidate]
        return covariance

    def _upper(self) -> np.ndarray:
        variance = self.deviation**2 + self.deviation[self.leader] ** 2 - 2 * self.covariance_with(self.leader)
        upper = self.mean - self.mean[self.leader] + PLAUSIBLE * np.sqrt(np.maximum(variance, 0))
        return np.where(self.may_lead, upper, -np.inf)

    def is_settled(self, tolerance: float) -> bool:
        return bool(self.counts[self.leader] >= 3 and self._upper().max() <= tolerance)

    def _other_arms(self, chosen: np.ndarray) -> set[int]:
        return set(self.candidates.arms[chosen].tolist()) - {int(self.candidates.arms[self.leader])}

    def ties(self, tolerance: float) -> list[int]:
        close = (self.mean >= self.mean[self.leader] - tolerance) & (self.counts >= 2) & self.may_lead
        return sorted(self._other_arms(close))

    def unresolved(self, tolerance: float) -> list[int]:
        return sorted(self._other_arms(self._upper() >= 0) - set(self.ties(tolerance)))

    def trials_to_settle(self, tolerance: float) -> int:
        if self.is_settled(tolerance):
            return 0
        return math.ceil(self.counts.sum() * max((self._upper().max() / tolerance) ** 2 - 1, 0.1))


def fit(
    candidates: Candidates, tried: Sequence[int], merits: Sequence[float], may_lead: np.ndarray | None = None
) -> Posterior:
    """The posterior after the ended trials, of which there is at least one."""
    m = len(candidates)
    trials, values = np.asarray(tried, dtype=int), np.asarray(merits, dtype=float)
    finite = np.isfinite(values)
    values = np.where(finite, values, values[finite].min(initial=0.0))
    counts = np.bincount(trials, minlength=m)
    means = np.bincount(trials, values, m) / np.maximum(counts, 1)
    seen = np.flatnonzero(counts)
    floor = np.quantile(means[seen], 0.25)
    squares = np.bincount(trials, (values - means[trials]) ** 2, m) * (means >= floor)
    freedom = np.maximum(counts - 1, 0) * (means >= floor)
    means = np.maximum(means, floor)
    centre = means[seen].mean()
    y = means - centre

    some = candidates.shuffled[counts[candidates.shuffled] > 0][:MOST_FOR_LIKELIHOOD]
    along = candidates.squared_distances(some, some, candidates.on_axis)
    across = candidates.squared_distances(some, some, ~candidates.on_axis)
    best = (np.inf, 1.0, 1.0, 1.0, 1.0)
    for a, b in itertools.product(AXIS_LENGTHS, NUISANCE_LENGTHS):
        kernel = matern(along / a**2 + across / b**2) + LEVEL_VARIANCE
        for ratio in NOISE_RATIOS:
            lower = np.linalg.cholesky(kernel + np.diag(ratio * (OWN_SHARE + 1 / counts[some])))
            white = solve_triangular(lower, y[some], lower=True, check_finite=False)
            total = len(some) + freedom.sum()
            scale = (white @ white + squares.sum() / ratio) / total + 1e-18
            cost = total * np.log(scale) + 2 * np.log(lower.diagonal()).sum() + freedom.sum() * np.log(ratio)
            best = min(best, (cost, a, b, ratio, scale))
    _, a, b, ratio, scale = best

    leading = seen[np.argsort(-means[seen], kind="stable")[: MOST_ANCHORS // 2]]
    anchors = np.union1d(leading, candidates.shuffled[: MOST_ANCHORS - len(leading)])
    every = np.arange(m)
    along = candidates.squared_distances(every, anchors, candidates.on_axis)
    across = candidates.squared_distances(every, anchors, ~candidates.on_axis)
    kernel = matern(along / a**2 + across / b**2) + LEVEL_VARIANCE
    lower = cholesky(kernel[anchors] + 1e-8 * np.eye(len(anchors)), lower=True)
    features = solve_triangular(lower, kernel.T, lower=True).T
    own = np.maximum(1 + LEVEL_VARIANCE - (features**2).sum(axis=1), 0) + OWN_SHARE * ratio
    noise = (PRIOR_SEEDS * ratio + squares / scale) / (PRIOR_SEEDS + freedom)
    precision = counts / (noise + counts * own)
    lower = cholesky(np.eye(len(anchors)) + (features[seen].T * precision[seen]) @ features[seen], lower=True)
    factor = solve_triangular(lower, features.T, lower=True).T
    smooth = factor @ (factor.T @ (precision * y))
    gain = own * precision
    return Posterior(
        mean=centre + smooth + gain * (y - smooth),
        factor=factor * ((1 - gain) * np.sqrt(scale))[:, None],
        own_variance=own * (1 - gain) * scale,
        noise=noise * scale,
        counts=counts,
        candidates=candidates,
        may_lead=np.ones(m, dtype=bool) if may_lead is None else may_lead,
    )
