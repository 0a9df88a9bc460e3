"""Which candidate gets a race's next trial."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from study.analysis.race_model import Candidates, Posterior, fit
from study.analysis.race_surface import Surface, matern

FEWEST_RESULTS = 4  # before the model guides a choice
TRIALS_PER_REPEAT = 6  # at least one trial in this many repeats a candidate, which is what measures the noise
SPREAD_LENGTH = 0.4  # trials further apart than this share of a parameter's range never crowd each other
SPREAD_SAMPLE = 128


def next_candidate(
    candidates: Candidates,
    tried: Sequence[int],
    merits: Sequence[float],
    pending: Sequence[int],
    may_lead: np.ndarray | None = None,
) -> int:
    """The candidate that should be tried next. The same arguments always give the same one.

    Every arm is tried first. After that the challenger is the candidate with the most expected improvement over the
    leader, and the trial goes to whichever of the two tells more about their difference.

    Args:
        candidates, tried, merits, may_lead: as for `fit`.
        pending: the candidates of the trials that have been chosen, but whose results may not be read yet.
    """
    chosen = np.array([*tried, *pending], dtype=int)
    awaiting = candidates.awaiting_first_trial(chosen)
    is_opening = bool(awaiting.any())
    has_results = len(merits) >= FEWEST_RESULTS and np.isfinite(merits).any()
    if not has_results or (is_opening and candidates.has_single_arms):
        return _least_crowded(candidates, chosen, awaiting)

    posterior = fit(candidates, tried, merits, may_lead)
    if not is_opening and _lacks_repeats(chosen):
        return posterior.leader
    return _most_telling(posterior, pending, awaiting if is_opening else posterior.may_lead, is_opening)


def _least_crowded(candidates: Candidates, chosen: np.ndarray, awaiting: np.ndarray) -> int:
    """The candidate that best makes the chosen ones a fair sample of all (kernel herding), so the first is central."""
    counts = np.bincount(chosen, minlength=len(candidates))
    eligible = np.flatnonzero(awaiting if awaiting.any() else counts == counts.min())
    spacing = (len(chosen) + 1) ** (-1 / max(len(candidates.categorical), 1))
    length = min(SPREAD_LENGTH, spacing)

    def closeness(others: np.ndarray) -> np.ndarray:
        axis, nuisances = candidates.squared_distances(eligible, others)
        return matern((axis + nuisances) / length**2).sum(axis=1)

    sample, recent = candidates.shuffled[:SPREAD_SAMPLE], chosen[-SPREAD_SAMPLE:]
    return int(eligible[(closeness(sample) / len(sample) - closeness(recent) / (len(recent) + 1)).argmax()])


def _lacks_repeats(chosen: np.ndarray) -> bool:
    repeats = len(chosen) - len(np.unique(chosen))
    return repeats < len(chosen) // TRIALS_PER_REPEAT - 1


def _most_telling(posterior: Posterior, pending: Sequence[int], eligible: np.ndarray, is_opening: bool) -> int:
    surface, leader = posterior.surface, posterior.leader
    explained = _explained_by(pending, surface)
    variance = surface.variance - (explained**2).sum(axis=0)
    with_leader = surface.covariance_with(leader) - explained[:, leader] @ explained

    deviation = np.sqrt(np.maximum(variance + variance[leader] - 2 * with_leader, 1e-30))
    improvement = _log_expected_improvement(surface.mean - surface.mean[leader], deviation)
    improvement[~eligible] = -np.inf
    improvement[leader] = -np.inf
    challenger = int(improvement.argmax())
    if is_opening:
        return challenger
    if improvement[challenger] == -np.inf:
        return leader

    # By this much a trial of each lowers the variance of their difference.
    pair = [challenger, leader]
    reductions = (variance[pair] - with_leader[challenger]) ** 2 / (variance[pair] + surface.noise[pair])
    return pair[reductions.argmax()]


def _explained_by(pending: Sequence[int], surface: Surface) -> np.ndarray:
    """A matrix E such that the pending trials, whatever their results, will take `E.T @ E` from the covariance."""
    waiting, counts = np.unique(np.asarray(pending, dtype=int), return_counts=True)
    explained = np.zeros((len(waiting), len(surface.mean)))
    for row, (candidate, count) in enumerate(zip(waiting, counts, strict=True)):
        covariance = surface.covariance_with(candidate) - explained[:row, candidate] @ explained[:row]
        explained[row] = covariance / np.sqrt(covariance[candidate] + surface.noise[candidate] / count)
    return explained


def _log_expected_improvement(lead: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """The logarithm of E[max(X, 0)] for a normal X. Far in the tail, where that underflows, it keeps the order."""
    z = lead / deviation
    near = np.maximum(z, -20)
    standard = near * ndtr(near) + np.exp(-(near**2) / 2) / np.sqrt(2 * np.pi)
    return np.log(deviation * standard) - (z**2 - near**2) / 2
