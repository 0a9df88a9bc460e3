"""Which candidate gets a race's next trial."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from study.analysis.race_model import MANY_ARMS, Candidates, fit, matern


def next_candidate(
    candidates: Candidates,
    tried: Sequence[int],
    merits: Sequence[float],
    pending: Sequence[int],
    may_lead: np.ndarray | None = None,
) -> int:
    """The candidate to try next."""
    chosen = np.array([*tried, *pending], dtype=int)
    every = np.arange(len(candidates))
    untried = ~np.isin(candidates.arms, candidates.arms[chosen])
    if candidates.is_range and len(chosen) >= MANY_ARMS:
        untried[:] = False
    if untried.any() or np.isfinite(merits).sum() < 3:
        parameters = np.ones(len(candidates.categorical), dtype=bool)
        near = matern(candidates.squared_distances(every, candidates.shuffled[:128], parameters) / 0.16).mean(axis=1)
        crowd = matern(candidates.squared_distances(every, chosen, parameters) / 0.16).sum(axis=1) / (len(chosen) + 1)
        return int(np.where(untried | ~untried.any(), near - crowd, -np.inf).argmax())
    posterior = fit(candidates, tried, merits, may_lead)
    leader = posterior.leader
    variance, with_leader = posterior.deviation**2, posterior.covariance_with(leader)
    explained = np.zeros((len(pending), len(candidates)))
    for row, candidate in enumerate(pending):
        column = posterior.covariance_with(candidate) - explained[:, candidate] @ explained
        explained[row] = column / np.sqrt(column[candidate] + posterior.noise[candidate])
    variance = variance - (explained**2).sum(axis=0)
    with_leader = with_leader - explained[:, leader] @ explained
    spread = np.sqrt(np.maximum(variance + variance[leader] - 2 * with_leader, 1e-30))
    z = (posterior.mean - posterior.mean[leader]) / spread
    improvement = spread * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
    improvement[leader] = -1
    challenger = int(np.where(posterior.may_lead, improvement, -2).argmax())
    return leader if variance[leader] > variance[challenger] else challenger
