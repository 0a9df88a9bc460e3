"""The epochs at which a trial may be pruned."""

import math

from trainables.method import Method

RUNGS = (0.25, 0.5)
"""Shares of the phase in which a trial may be pruned."""


def rung_epochs(method: Method) -> dict[int, int]:
    """Return each rung's number, by its epoch. One that would come before a schedule has acted is left out."""
    phases = method.phases()
    phase, earliest = method.prunable_phase()
    rungs = {}
    for number, share in enumerate(RUNGS):
        epoch = math.ceil(share * phases[phase])
        if earliest <= epoch < phases[phase]:
            rungs[sum(phases[:phase]) + epoch] = number
    return rungs
