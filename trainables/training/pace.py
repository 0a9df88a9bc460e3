"""How long a trial's steps would take here, from timing a few on a model that is then thrown away."""

import time
from itertools import pairwise

from trainables.config import Params
from trainables.data.splits import Data
from trainables.data_description import DataDescription
from trainables.hardware import training_precision
from trainables.method import Method
from trainables.training.loop import Loop
from trainables.training.stack import Stack

TIMED_STEPS = 4
ENOUGH_SECONDS = 0.1


class TimingLoop(Loop):
    """A loop that leaves out what happens between epochs, since that may go through a whole split."""

    def __init__(self, method: type[Method], params: Params, data: Data) -> None:
        model = method.create_for(params, DataDescription.of(data), seed=0)
        super().__init__(model, data, seed=0, precision=training_precision(data.device))
        self.reads_each_step = True  # so that a step waits for a GPU

    def begin_phase(self) -> None:
        pass

    def end_epoch(self) -> None:
        pass


def trial_seconds(method: type[Method], params: Params, data: Data, members: int = 1) -> float:
    """Return the seconds that a trial's uncompiled steps would take, as its share of a stack of `members`."""
    loops: list[Loop] = [TimingLoop(method, params, data) for _ in range(members)]
    phases = [range(start, end) for start, end in pairwise(loops[0].phase_starts) if start < end]
    return sum(len(steps) * _step_seconds(loops, steps) for steps in phases) / members


def _step_seconds(loops: list[Loop], steps: range) -> float:
    """Return the time of the quickest of the first few `steps`."""
    for loop in loops:
        loop.steps = steps.start
    stepper = Stack(loops) if len(loops) > 1 else loops[0]
    times: list[float] = []
    while len(times) < min(TIMED_STEPS, len(steps)) and sum(times[1:]) < ENOUGH_SECONDS:
        began = time.perf_counter()
        stepper.step()
        times.append(time.perf_counter() - began)
    return min(times)
