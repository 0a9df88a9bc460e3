"""The one training loop."""

import math
from bisect import bisect_right
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate

import torch
from torch import Tensor
from torch.func import functional_call

from trainables.data.splits import Data
from trainables.method import Batch, Method
from trainables.randomness import seed_globals, stream, stream_seed
from trainables.training.activity import doing
from trainables.training.averaging import WeightAverage
from trainables.training.compiling import CannotCompile, Loss, Program, Tensors
from trainables.training.stepping import Means, Stepper

BLOW_UP = 1e4
"""A loss this many times a phase's first has diverged, though batch norm and clamps may keep it finite."""
COUNTERS = ("steps", "epoch", "seconds", "loss_limit", "epoch_sums")


class Loop(Stepper):
    """Trains `method` one step at a time. Batch order and noise are functions of the seed and the step."""

    batches: Tensor
    average: WeightAverage | None

    def __init__(self, method: Method, data: Data, seed: int, precision: str, compile_from: float = math.inf) -> None:
        self.device = data.device
        self.method = method.to(self.device)
        self.seed = seed
        self._seed_globals("prepare")
        self.method.prepare(data)
        self.precision = precision
        phases = method.phases()
        self.sizes = [method.epoch_size(phase) for phase in range(len(phases))]
        lengths = (epochs * self._steps_per_epoch(phase) for phase, epochs in enumerate(phases))
        self.phase_starts = list(accumulate(lengths, initial=0))
        self.total_steps = self.phase_starts[-1]
        self.compiled = method.is_traceable() and self.total_steps >= compile_from
        self.notice: str | None = None
        # The device's own generator, so that a user's dropout repeats too.
        on_gpu = self.device.type == "cuda"
        self.generator = torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator

        self.steps = 0
        self.epoch = 0
        """The number of finished epochs, in all phases."""
        self.seconds = 0.0
        self.loss_limit = math.inf
        self.epoch_sums: dict[str, float] = {}
        self.unread: list[tuple[tuple[str, ...], Tensor]] = []
        """The names and values of the latest steps' terms."""
        self.reads_each_step = not on_gpu  # A GPU would idle while its host waited for a value.
        self._enter_phase_of(0)

    def step(self) -> Means:
        """Take a step; if it ends an epoch, return the epoch's means. Raises `FloatingPointError` on divergence."""
        [result] = self.take_step([self])
        if isinstance(result, FloatingPointError):
            raise result
        return result

    def next_batch(self) -> Batch:
        self.follow_schedule()
        if self.compiled and not self.program:
            self.weights = dict(self.method.named_parameters())
            self.buffers = dict(self.method.named_buffers())
        return self.draw_batch()

    def loss(self, weights: Tensors, buffers: Tensors, batch: Batch) -> Tensors:
        with self.autocast():
            return functional_call(self.method, (weights, buffers), batch)

    def backward(self, batch: Batch) -> Tensors:
        with self.autocast():
            terms = self.hooks.loss(batch)
        self.optimizer.zero_grad()
        terms["loss"].backward()
        return terms

    def set_gradients(self, gradients: Tensors) -> None:
        for name, weight in self.weights.items():
            weight.grad = gradients.get(name)

    def update(self, terms: Tensors) -> list[Tensor]:
        self.optimizer.step()
        with torch.no_grad():
            return [torch.stack([term.to(self.device).reshape(()) for term in terms.values()])]

    @doing("compiling")
    def compile(self, loss: Loss, *groups: Tensors) -> Program | None:
        try:
            return Program(loss, self.method, self.precision, *groups)
        except CannotCompile as error:
            self.compiled = False
            self.notice = f"Steps are not compiled: that needs a C++ compiler and a writable cache ({error})"
            return None

    def draw_batch(self) -> Batch:
        self.generator.manual_seed(stream_seed(self.seed, "noise", self.steps))
        return self.hooks.batch(self.batches[self._position], self.generator)

    def as_scored(self) -> AbstractContextManager[None]:
        """Within this, the method has the weights that are scored."""
        return self.average.swapped_in() if self.average else nullcontext()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def begin_phase(self) -> None:
        self.hooks.begin_phase(self.seed)

    def end_epoch(self) -> None:
        self.hooks.end_epoch(self.seed, last=self.steps == self.total_steps)

    def end_step(self, seconds: float) -> Means:
        self.steps += 1
        self.seconds += seconds
        if self.average:
            self.average.update(self.steps - self.phase_starts[self.method.phase])
        if self._position:
            return None
        with doing("between epochs"):
            if self.average and self.steps in self.phase_starts:  # What follows the phase takes the average.
                self.average.swap()
                self.average = None
            self.end_epoch()
        means = {f"train/{name}": total / len(self.batches) for name, total in self.epoch_sums.items()}
        phases_with_steps = len(set(self.phase_starts)) - 1
        if phases_with_steps > 1:
            means["train/phase"] = self.method.phase
        self.epoch, self.epoch_sums = self.epoch + 1, {}
        self.batches = self._shuffle()
        return means

    def state(self) -> tuple[dict[str, Tensor], dict]:
        """Return all that `restore` needs: tensors, and values that fit JSON."""
        self._read_terms(self.steps)
        tensors = {f"method/{name}": tensor for name, tensor in self.method.state_dict().items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
        if self.average:
            tensors |= {f"average/{name}": tensor for name, tensor in self.average.average.items()}
        return tensors, {name: getattr(self, name) for name in COUNTERS}

    def restore(self, tensors: dict[str, Tensor], values: dict) -> None:
        for name in COUNTERS:
            setattr(self, name, values[name])
        self._enter_phase_of(max(self.steps - 1, 0))
        weights, optimizer = {}, self.optimizer.state_dict()
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        for key, tensor in tensors.items():
            owner, *index, name = key.split("/")
            if owner == "method":
                weights[name] = tensor
            elif owner == "average" and self.average:
                self.average.average[name].copy_(tensor)
            if owner != "optimizer":
                continue
            # Fused kernels walk a parameter and its moments in memory order, so they must be laid out alike.
            parameter = parameters[int(index[0])]
            moment = torch.empty_like(parameter if tensor.shape == parameter.shape else tensor, dtype=tensor.dtype)
            optimizer["state"].setdefault(int(index[0]), {})[name] = moment.copy_(tensor)
        self.method.load_state_dict(weights)
        self.optimizer.load_state_dict(optimizer)

    @property
    def _position(self) -> int:
        """The number of steps taken in the current epoch."""
        return (self.steps - self.phase_starts[self.method.phase]) % len(self.batches)

    def _steps_per_epoch(self, phase: int) -> int:
        return math.ceil(self.sizes[phase] / self.method.config.batch_size)

    def _enter_phase_of(self, step: int) -> None:
        self.method.phase = bisect_right(self.phase_starts, step) - 1
        self._seed_globals("phase", self.method.phase)
        self.hooks = self.method.current_hooks()
        self.optimizer = self.hooks.optimizer()
        self.peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.batches = self._shuffle()
        self.program = None
        decay = self.method.config.weight_average
        is_averaged = decay and self.method.phase_at(self.method.phase).is_averaged
        self.average = WeightAverage(self.method, decay) if is_averaged else None

    def follow_schedule(self) -> None:
        if self.steps in self.phase_starts:
            with doing("between epochs"):
                self._enter_phase_of(self.steps)
                self.begin_phase()
            self.loss_limit = math.inf
        # This also covers the end of an epoch and its scoring, which never resume apart from their step.
        self._seed_globals("step", self.steps)
        start, end = self.phase_starts[self.method.phase : self.method.phase + 2]
        self.method.epoch = (self.steps - start) / self._steps_per_epoch(self.method.phase)
        self.rate_share = self.hooks.rate_share((self.steps - start + 0.5) / (end - start))
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = self.rate_share * peak

    def _seed_globals(self, *purpose: object) -> None:
        """Built-in methods draw from streams of their own, and need not pay for this."""
        if not self.method.is_built_in():
            seed_globals(self.device, self.seed, *purpose)

    def _shuffle(self) -> Tensor:
        """This epoch's rows, `[steps, batch]`. The last batch is filled from the first, so all have one shape."""
        size, steps = self.sizes[self.method.phase], self._steps_per_epoch(self.method.phase)
        order = torch.randperm(size, generator=stream("cpu", self.seed, "order", self.epoch))
        batch_size = min(self.method.config.batch_size, size)
        return order.repeat(2)[: steps * batch_size].view(steps, batch_size).to(self.device)

    def record(self, names: tuple[str, ...], values: Tensor) -> None:
        """Note this step's terms. Raises `FloatingPointError` on divergence, by the end of the epoch at the latest."""
        self.unread.append((names, values))
        if self.reads_each_step or self._position == len(self.batches) - 1:
            self._read_terms(self.steps + 1)

    def _read_terms(self, last_step: int) -> None:
        unread, self.unread = self.unread, []
        numbers = iter(torch.cat([values for _, values in unread]).tolist() if unread else [])
        for step, (names, _) in enumerate(unread, last_step - len(unread) + 1):
            terms = {name: next(numbers) for name in names}
            if not -math.inf < terms["loss"] < self.loss_limit:
                raise FloatingPointError(f"the loss reached {terms['loss']:.3g} at step {step}")
            if self.loss_limit == math.inf:
                self.loss_limit = BLOW_UP * max(1.0, abs(terms["loss"]))
            for name, value in terms.items():
                self.epoch_sums[name] = self.epoch_sums.get(name, 0.0) + value
