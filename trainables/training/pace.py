"""How long a trial's steps would take here, from timing a few on a model that is then thrown away."""

import time
from itertools import pairwise

from trainables.config import Params
from trainables.data.splits import Data
from trainables.hardware import training_precision
from trainables.method import Method
from trainables.training.loop import Loop
from trainables.training.stack import Stack

TIMED_STEPS = 4
ENOUGH_SECONDS = 0.1


def trial_seconds(method: type[Method], params: Params, data: Data, members: int = 1) -> float:
    """Of uncompiled steps, as one of a stack of `members`."""
    loops = [
        Loop(method.create(params, data.shape, 0), data, 0, training_precision(data.device)) for _ in range(members)
    ]
    for loop in loops:
        loop.reads_each_step = True  # so that a step waits for a GPU
        vars(loop.method).update(begin_phase=lambda seed: None, end_epoch=lambda seed, last: None)  # whole splits
    phases = [range(start, end) for start, end in pairwise(loops[0].phase_starts) if start < end]
    return sum(len(steps) * _step_seconds(loops, steps) for steps in phases) / members


def _step_seconds(loops: list[Loop], steps: range) -> float:
    """The quickest of the first few."""
    for loop in loops:
        loop.steps = steps.start
    step, times = (Stack(loops) if len(loops) > 1 else loops[0]).step, list[float]()
    while len(times) < min(TIMED_STEPS, len(steps)) and sum(times[1:]) < ENOUGH_SECONDS:
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return min(times)
