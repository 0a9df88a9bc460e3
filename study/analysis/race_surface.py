"""The Gaussian process behind a race.

A candidate's value is an overall level, plus a smooth Matérn-5/2 surface, plus a term of its own. A trial adds noise.
Variances are relative to the smooth surface's, which is `Settings.scale`.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from study.analysis.race_candidates import Candidates

# The settings are chosen among these. Lengths are in units of a parameter's range: a nuisance such as the rate nearly
# always matters, while an axis may well not.
AXIS_LENGTHS = (0.5, 1.5, 5.0)
NUISANCE_LENGTHS = (0.3, 0.8)
NOISES = np.array([0.001, 0.005, 0.025, 0.12, 0.6, 3.0])

LEVEL_VARIANCE = 1.0
OWN_VARIANCE = 0.5  # over a seed's: differences this small between neighbours look like noise, but may be real
COARSE_GRID = 100  # more candidates than this are closer together, and have less of their own in proportion

# These bound the time of a fit.
MOST_FOR_SETTINGS = 64
MOST_ANCHORS = 160


@dataclass(frozen=True)
class Observations:
    """The trials, gathered by candidate. Every array is `[m]`."""

    counts: np.ndarray
    means: np.ndarray
    relative_noise: np.ndarray
    """The variance of each candidate's seeds, over `Settings.noise`."""
    roughness: np.ndarray
    """More variance of a candidate's own, for one that says little about its neighbours."""
    squares: float
    """The sum of squared deviations of seeds from their candidates' means, where these measure `Settings.noise`."""
    freedom: int
    """The degrees of freedom of `squares`."""


@dataclass(frozen=True)
class Settings:
    axis_length: float
    nuisance_length: float
    noise: float
    scale: float


@dataclass(frozen=True, eq=False)
class Surface:
    """A normal belief about m values, whose covariance is `factor @ factor.T + diag(own_variance)`."""

    mean: np.ndarray
    factor: np.ndarray
    own_variance: np.ndarray
    noise: np.ndarray
    """`[m]`: the variance of one more trial around its candidate's value."""

    @cached_property
    def variance(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.factor, self.factor) + self.own_variance

    def covariance_with(self, candidate: int) -> np.ndarray:
        covariance = self.factor @ self.factor[candidate]
        covariance[candidate] += self.own_variance[candidate]
        return covariance


def matern(squared_distances: np.ndarray) -> np.ndarray:
    """The Matérn-5/2 correlation, at distances in units of its length."""
    scaled = np.sqrt(5 * squared_distances)
    return (1 + scaled + 5 / 3 * squared_distances) * np.exp(-scaled)


def choose_settings(candidates: Candidates, observed: Observations) -> Settings:
    """The settings with the best marginal likelihood, on a sample of the tried candidates if they are many."""
    tried = candidates.shuffled[observed.counts[candidates.shuffled] > 0][:MOST_FOR_SETTINGS]
    distances = candidates.squared_distances(tried, tried)
    lengths = list(itertools.product(AXIS_LENGTHS, NUISANCE_LENGTHS))
    size, diagonal = len(tried), np.arange(len(tried))

    # With the means as a border, one batched Cholesky gives each setting's determinant, and whitens the means.
    bordered = np.zeros((len(lengths), len(NOISES), size + 1, size + 1))
    bordered[:, :, :size, :size] = np.array([_kernel(distances, *pair) for pair in lengths])[:, None]
    per_noise = _own_share(candidates) + observed.relative_noise[tried] / observed.counts[tried]
    bordered[:, :, diagonal, diagonal] += NOISES[:, None] * per_noise + observed.roughness[tried]
    bordered[:, :, size, :size] = observed.means[tried] - _level(observed)
    bordered[:, :, size, size] = 1e30
    lower = np.linalg.cholesky(bordered)

    # The best scale has a closed form. It is kept above zero for when every merit is the same.
    measurements = size + observed.freedom
    scales = ((lower[:, :, size, :size] ** 2).sum(axis=2) + observed.squares / NOISES) / measurements + 1e-9
    log_determinants = 2 * np.log(lower[:, :, diagonal, diagonal]).sum(axis=2) + observed.freedom * np.log(NOISES)
    costs = measurements * np.log(scales) + log_determinants
    row, column = np.unravel_index(costs.argmin(), costs.shape)
    return Settings(*lengths[row], noise=float(NOISES[column]), scale=float(scales[row, column]))


def condition(candidates: Candidates, observed: Observations, settings: Settings) -> Surface:
    """The posterior, which is exact for up to `MOST_ANCHORS` candidates.

    Among more, the smooth surface is carried by that many anchors, and what they miss counts as a candidate's own
    (the FITC approximation). Every trial still enters.
    """
    tried = np.flatnonzero(observed.counts)
    features = _features(candidates, _anchors(candidates, observed), settings)
    missed = np.maximum(1 + LEVEL_VARIANCE - np.einsum("ij,ij->i", features, features), 0)
    own = missed + _own_share(candidates) * settings.noise + observed.roughness
    noise = settings.noise * observed.relative_noise

    precision = observed.counts / (noise + observed.counts * own)
    information = np.eye(features.shape[1]) + (features[tried].T * precision[tried]) @ features[tried]
    factor = _whiten(features, information)
    level = _level(observed)
    smooth = level + factor @ (factor.T @ (precision * (observed.means - level)))
    gain = own * precision  # how far a candidate's own trials move it from the smooth surface
    return Surface(
        mean=smooth + gain * (observed.means - smooth),
        factor=factor * ((1 - gain) * np.sqrt(settings.scale))[:, None],
        own_variance=own * (1 - gain) * settings.scale,
        noise=noise * settings.scale,
    )


def _level(observed: Observations) -> float:
    return float(observed.means[observed.counts > 0].mean())


def _own_share(candidates: Candidates) -> float:
    return OWN_VARIANCE * min(1, COARSE_GRID / len(candidates))


def _kernel(distances: tuple[np.ndarray, np.ndarray], axis_length: float, nuisance_length: float) -> np.ndarray:
    axis, nuisances = distances
    return LEVEL_VARIANCE + matern(axis / axis_length**2 + nuisances / nuisance_length**2)


def _anchors(candidates: Candidates, observed: Observations) -> np.ndarray:
    """The best of the tried candidates, where detail matters, and a sample of all the others."""
    tried = np.flatnonzero(observed.counts)
    best = tried[np.argsort(-observed.means[tried], kind="stable")[: MOST_ANCHORS // 2]]
    is_other = np.ones(len(candidates), dtype=bool)
    is_other[best] = False
    return np.concatenate([best, candidates.shuffled[is_other[candidates.shuffled]]])[:MOST_ANCHORS]


def _features(candidates: Candidates, anchors: np.ndarray, settings: Settings) -> np.ndarray:
    """`[m, anchors]`, whose products give the prior covariance as far as the anchors explain it."""
    distances = candidates.squared_distances(np.arange(len(candidates)), anchors)
    kernel = _kernel(distances, settings.axis_length, settings.nuisance_length)
    return _whiten(kernel, kernel[anchors] + 1e-9 * np.eye(len(anchors)))


def _whiten(rows: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A matrix W with `W @ W.T == rows @ inv(covariance) @ rows.T`."""
    return solve_triangular(np.linalg.cholesky(covariance), rows.T, lower=True, check_finite=False).T
