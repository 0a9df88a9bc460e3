"""What a race believes about every candidate, and whether that settles the question."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from study.analysis.race_candidates import MANY_ARMS, Candidates
from study.analysis.race_surface import Observations, Surface, choose_settings, condition

__all__ = ["Candidates", "Posterior", "fit"]

# The quantile of a difference that bounds what is plausible. It is high because a race looks after every trial, at many
# candidates: in simulation 0.975 left a fifth of the settled winners beside a cliff outside the tolerance.
PLAUSIBLE = 0.997
FEWEST_REPEATS = 3  # of trials that repeat a candidate, without which the noise is a guess
POOLED_SEEDS = 3  # how many of a candidate's own seeds the noise of the others is worth
ROUGHNESS = 0.3  # the variance of its own that a candidate far below the knee has: it may be over a cliff


@dataclass(frozen=True)
class Warp:
    """Keeps the merits above a knee and takes the logarithm below it, so that the worst ones do not set the scale."""

    knee: float
    width: float

    def apply(self, merits: np.ndarray) -> np.ndarray:
        heights = (merits - self.knee) / self.width
        return np.maximum(heights, 0) - np.log1p(np.maximum(-heights, 0))

    def slope(self, merits: np.ndarray) -> np.ndarray:
        """The slope of `apply`, relative to its slope above the knee."""
        return self.width / (self.width + np.maximum(self.knee - merits, 0))

    def undo(self, warped: np.ndarray) -> np.ndarray:
        return self.knee + self.width * (np.maximum(warped, 0) - np.expm1(np.maximum(-warped, 0)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The belief about each candidate's mean merit over seeds."""

    candidates: Candidates
    counts: np.ndarray
    """`[m]`: each candidate's ended trials."""
    repeats: int
    """The trials that measure the noise: those that did not fail, beyond each candidate's first."""
    may_lead: np.ndarray
    """`[m]` booleans, false for a candidate that the caller ruled out, or whose every seed failed."""
    surface: Surface
    """The belief about the warped merits."""
    warp: Warp
    lowest: float
    """The merit of a failed seed, under which no estimate goes."""

    @cached_property
    def mean(self) -> np.ndarray:
        """`[m]`, in the merits' units."""
        return self._in_merits(self.surface.mean)

    @cached_property
    def deviation(self) -> np.ndarray:
        """`[m]`, in the merits' units: how far above its mean a candidate is at one deviation."""
        return self._in_merits(self.surface.mean + np.sqrt(self.surface.variance)) - self.mean

    @cached_property
    def leader(self) -> int:
        """The tried candidate with the best mean. While none of them may lead, it is the best of them all."""
        tried = np.flatnonzero((self.counts > 0) & self.may_lead)
        if not len(tried):
            tried = np.flatnonzero(self.counts)
        return int(tried[self.surface.mean[tried].argmax()])

    def is_settled(self, tolerance: float) -> bool:
        """Whether no candidate, in the leader's own arm either, is plausibly better by more than `tolerance`."""
        return self._trials_missing == 0 and bool(self._plausible_leads.max() <= tolerance)

    def ties(self, tolerance: float) -> list[int]:
        """The other arms with a repeated candidate that is within `tolerance` of the leader, and measured that well."""
        close = self.mean >= self.mean[self.leader] - tolerance
        measured = (self.counts > 1) & (self.warp.width * self._deviations_from_leader <= tolerance)
        return sorted(self._other_arms(close & measured))

    def unresolved(self, tolerance: float) -> list[int]:
        """The other arms that may be as good as the leader, but were sampled too little to be called ties."""
        close = self.mean >= self.mean[self.leader] - tolerance
        untried = self.candidates.awaiting_first_trial(np.flatnonzero(self.counts))
        return sorted(self._other_arms(close | untried | (self._plausible_leads >= 0)) - set(self.ties(tolerance)))

    def trials_to_settle(self, tolerance: float) -> int:
        """Roughly how many more trials would settle the race, if deviations fall as the root of their number."""
        if self.is_settled(tolerance):
            return 0
        gaps = np.minimum(self.mean - self.mean[self.leader], 0)
        narrowing = ((self._plausible_leads - gaps) / (tolerance - gaps)).max(initial=1)
        return max(math.ceil(self.counts.sum() * (narrowing**2 - 1)), self._trials_missing, 1)

    @cached_property
    def _trials_missing(self) -> int:
        """The fewest trials that must yet end before the model's word counts."""
        untried = self.candidates.awaiting_first_trial(np.flatnonzero(self.counts))
        missing = len(np.unique(self.candidates.arms[untried]))
        if self.candidates.has_single_arms:
            missing = min(missing, MANY_ARMS)
        if len(self.candidates) > 1:
            missing += max(FEWEST_REPEATS - self.repeats, 0)
        return max(missing, int(not self.may_lead[self.leader]))

    @cached_property
    def _deviations_from_leader(self) -> np.ndarray:
        variance = self.surface.variance
        differences = variance + variance[self.leader] - 2 * self.surface.covariance_with(self.leader)
        differences[self.leader] = 0
        return np.sqrt(np.maximum(differences, 0))

    @cached_property
    def _plausible_leads(self) -> np.ndarray:
        """`[m]`: the most by which each candidate is plausibly better than the leader."""
        # Student's quantile, because the noise is itself an estimate.
        quantile = stdtrit(max(self.repeats, FEWEST_REPEATS), PLAUSIBLE)
        highest = self._in_merits(self.surface.mean + quantile * self._deviations_from_leader)
        return np.where(self.may_lead, highest - self.mean[self.leader], -np.inf)

    def _in_merits(self, warped: np.ndarray) -> np.ndarray:
        return np.maximum(self.warp.undo(warped), self.lowest)

    def _other_arms(self, chosen: np.ndarray) -> set[int]:
        arms = self.candidates.arms
        return set(arms[chosen & self.may_lead].tolist()) - {int(arms[self.leader])}


def fit(
    candidates: Candidates, tried: Sequence[int], merits: Sequence[float], may_lead: np.ndarray | None = None
) -> Posterior:
    """The posterior after one ended trial or more.

    Args:
        candidates: what the race chooses among.
        tried: the candidate of each ended trial.
        merits: each trial's score, higher being better. A failed seed has -inf (or NaN). It counts in its candidate's
            mean as 0, or as twice the lowest merit if that is negative.
        may_lead: `[m]` booleans, false for candidates that can neither lead nor tie. Their trials still inform.
    """
    size = len(candidates)
    trials, values = np.asarray(tried, dtype=int), np.asarray(merits, dtype=float)
    failed = ~np.isfinite(values)
    worst = 2 * values[~failed].min(initial=0)
    values = np.where(failed, worst, values)

    counts = np.bincount(trials, minlength=size)
    failures = np.bincount(trials[failed], minlength=size)
    means = np.bincount(trials, values, size) / np.maximum(counts, 1)
    squares = np.bincount(trials, (values - means[trials]) ** 2, size)

    # Failures set neither the scale nor the noise, unless every candidate has one.
    is_sound = (counts > 0) & (failures == 0)
    warp, observed = _observe(counts, means, squares, is_sound if is_sound.any() else counts > 0)
    surface = condition(candidates, observed, choose_settings(candidates, observed))

    # Good neighbours do not excuse a failure.
    mean = np.where(failures > 0, np.minimum(surface.mean, observed.means), surface.mean)
    allowed = (counts == 0) | (failures < counts)
    return Posterior(
        candidates=candidates,
        counts=counts,
        repeats=int(np.maximum(counts - failures - 1, 0).sum()),
        may_lead=allowed if may_lead is None else allowed & may_lead,
        surface=replace(surface, mean=mean),
        warp=warp,
        lowest=float(worst),
    )


def _observe(
    counts: np.ndarray, means: np.ndarray, squares: np.ndarray, is_sound: np.ndarray
) -> tuple[Warp, Observations]:
    """The warp, whose knee is the median of the sound candidates, and the trials as they look through it."""
    ranked = np.sort(means[is_sound])
    knee = ranked[(len(ranked) - 1) // 2]

    # Poor candidates are often the noisiest, so the noise is pooled over the better half alone.
    freedom = np.maximum(counts - 1, 0)
    is_good = is_sound & (means >= knee)
    good_squares, good_freedom = squares[is_good].sum(), freedom[is_good].sum()
    pooled = good_squares / max(good_freedom, 1)
    warp = Warp(knee, width=max(ranked[-1] - knee, math.sqrt(pooled), 1e-3 * (knee - ranked[0]), 1e-9))

    # The warp shrinks a variance by the slope's square, but the noise is expected to grow as the slope falls.
    slopes = np.where(counts > 0, warp.slope(means), 1)
    relative_noise = slopes
    if pooled > (1e-6 * warp.width) ** 2:
        relative_noise = (POOLED_SEEDS * slopes + slopes**2 * squares / pooled) / (POOLED_SEEDS + freedom)
    return warp, Observations(
        counts=counts,
        means=warp.apply(means),
        relative_noise=relative_noise,
        roughness=ROUGHNESS * (1 - slopes) ** 2,
        squares=good_squares / warp.width**2,
        freedom=int(good_freedom),
    )
