"""What trials show a race, and which candidates can still win under the objective's floors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from study.analysis.race_model import Candidates, fit

DEVIATIONS = 2
"""An untried candidate is ruled out when the model puts it this far under a floor."""


class Evidence(NamedTuple):
    """One ended trial."""

    merit: float
    disqualifies: bool = False
    """Whether its candidate can no longer win."""
    slacks: tuple[float, ...] = ()
    """How far it lies above each floor."""


def contenders(candidates: Candidates, tried: Sequence[int], results: Sequence[Evidence]) -> np.ndarray:
    """Return `[m]` booleans: whether each candidate may win.

    A tried one meets a floor if the mean of its seeds does, as in the verdict. A model of each floor judges the others.
    """
    may_lead = np.ones(len(candidates), bool)
    may_lead[[number for number, result in zip(tried, results, strict=True) if result.disqualifies]] = False
    for slacks in zip(*(result.slacks for result in results), strict=True):
        posterior = fit(candidates, tried, slacks)
        observed = np.bincount(tried, slacks, len(candidates))
        may_lead &= np.where(posterior.counts > 0, observed, posterior.mean + DEVIATIONS * posterior.deviation) >= -1e-9
    return may_lead


def to_race_on(
    candidates: Candidates, tried: Sequence[int], results: Sequence[Evidence]
) -> tuple[list[float], np.ndarray]:
    """Return the merits to raise, and who may lead. Until something meets the floors, the race is for meeting them."""
    may_lead = contenders(candidates, tried, results)
    if not any(result.slacks for result in results) or may_lead[list(tried)].any():
        return [result.merit for result in results], may_lead
    nearness = [min(result.slacks) if math.isfinite(result.merit) else -math.inf for result in results]
    return nearness, contenders(candidates, tried, [result._replace(slacks=()) for result in results])
