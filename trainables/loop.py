"""The one training loop."""

import math
import time
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate

import torch
from torch import Tensor

from trainables.data.splits import Data
from trainables.method import Method
from trainables.randomness import stream, stream_seed

BLOW_UP = 1e4
"""A loss this many times a phase's first has diverged, though batch norm and clamps may keep it finite."""
WARM_UP = 0.05
COUNTERS = ("steps", "seconds", "loss_limit", "epoch_sums")


def cosine(progress: float) -> float:
    """The share of the peak rate at `progress` in 0..1."""
    return min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * max(progress - WARM_UP, 0) / (1 - WARM_UP))) / 2


class Loop:
    """Trains `method` one step at a time. Batch order and noise are functions of the seed and the step."""

    def __init__(self, method: Method, data: Data, seed: int, precision: str) -> None:
        self.device = data.train.images.device
        self.method = method.to(self.device)
        self.method.prepare(data)
        self.seed = seed
        self.precision = precision
        self.train_size = len(data.train)
        self.batch_size = min(method.config.batch_size, self.train_size)
        self.steps_per_epoch = math.ceil(self.train_size / self.batch_size)
        self.phase_starts = [epochs * self.steps_per_epoch for epochs in accumulate(method.phases(), initial=0)]
        self.total_steps = self.phase_starts[-1]
        by_rate = defaultdict(list)
        for name, parameter in method.named_parameters():
            by_rate[method.learning_rate(name)].append(parameter)
        groups = [{"params": parameters, "peak": rate} for rate, parameters in by_rate.items()]
        self.optimizer = torch.optim.Adam(groups, betas=method.betas, fused=True)
        # The device's own generator, so that a user's dropout repeats too.
        on_gpu = self.device.type == "cuda"
        self.generator = torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator

        self.steps = 0
        self.seconds = 0.0
        self.loss_limit = math.inf
        self.epoch_sums: dict[str, float] = {}
        self.batches = self._shuffle()

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return self.steps // self.steps_per_epoch

    def step(self) -> dict[str, float] | None:
        """Take a step; if it ends an epoch, return the epoch's means. Raises `FloatingPointError` on divergence."""
        began = time.perf_counter()
        self._follow_schedule()
        self.generator.manual_seed(stream_seed(self.seed, "noise", self.steps))
        batch = self.method.batch(self.batches[self.steps % self.steps_per_epoch], self.generator)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            terms = self.method.loss(batch)
        self._record({name: term.item() for name, term in terms.items()})
        self.optimizer.zero_grad()
        terms["loss"].backward()
        self.optimizer.step()
        self.steps += 1
        self.seconds += time.perf_counter() - began

        if self.steps % self.steps_per_epoch:
            return None
        means = {f"train/{name}": total / self.steps_per_epoch for name, total in self.epoch_sums.items()}
        self.epoch_sums = {}
        self.batches = self._shuffle()
        return means

    def state(self) -> tuple[dict[str, Tensor], dict]:
        """All that `restore` needs: tensors, and values that fit JSON."""
        tensors = {f"method/{name}": tensor for name, tensor in self.method.state_dict().items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
        return tensors, {name: getattr(self, name) for name in COUNTERS}

    def restore(self, tensors: dict[str, Tensor], values: dict) -> None:
        weights, optimizer = {}, self.optimizer.state_dict()
        for key, tensor in tensors.items():
            owner, *index, name = key.split("/")
            if owner == "method":
                weights[name] = tensor
            else:
                optimizer["state"].setdefault(int(index[0]), {})[name] = tensor.clone()
        self.method.load_state_dict(weights)
        self.optimizer.load_state_dict(optimizer)
        for name in COUNTERS:
            setattr(self, name, values[name])
        self.batches = self._shuffle()

    def _follow_schedule(self) -> None:
        phase = bisect_right(self.phase_starts, self.steps) - 1
        start, end = self.phase_starts[phase : phase + 2]
        if self.steps == start:
            self.optimizer.state.clear()
            self.loss_limit = math.inf
        self.method.phase, self.method.epoch = phase, (self.steps - start) / self.steps_per_epoch
        share = cosine((self.steps - start + 0.5) / (end - start)) if self.method.config.lr_schedule == "cosine" else 1
        for group in self.optimizer.param_groups:
            group["lr"] = share * group["peak"]

    def _shuffle(self) -> Tensor:
        """This epoch's rows, `[steps, batch]`. The last batch is filled from the first, so all have one shape."""
        order = torch.randperm(self.train_size, generator=stream("cpu", self.seed, "order", self.epoch))
        return order.repeat(2)[: self.steps_per_epoch * self.batch_size].view(-1, self.batch_size).to(self.device)

    def _record(self, terms: dict[str, float]) -> None:
        if not -math.inf < terms["loss"] < self.loss_limit:
            raise FloatingPointError(f"the loss reached {terms['loss']:.3g} at step {self.steps + 1}")
        if self.loss_limit == math.inf:
            self.loss_limit = BLOW_UP * max(1.0, abs(terms["loss"]))
        for name, value in terms.items():
            self.epoch_sums[name] = self.epoch_sums.get(name, 0.0) + value
