"""The one training loop."""

import math

import torch
from torch import Tensor

from trainables.data.splits import Data
from trainables.method import Method
from trainables.randomness import stream, stream_seed

BLOW_UP = 1e4
"""A loss this many times the first one has diverged, though batch norm and clamps may keep it finite."""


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
        self.total_steps = method.config.epochs * self.steps_per_epoch
        self.optimizer = torch.optim.Adam(method.parameters(), method.config.lr, fused=True)
        # The device's own generator, so that a user's dropout repeats too.
        on_gpu = self.device.type == "cuda"
        self.generator = torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator

        self.steps = 0
        self.loss_limit = math.inf
        self.epoch_sums: dict[str, float] = {}
        self.batches = self._shuffle()

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return self.steps // self.steps_per_epoch

    def step(self) -> dict[str, float] | None:
        """Take a step; if it ends an epoch, return the epoch's means. Raises `FloatingPointError` on divergence."""
        self.generator.manual_seed(stream_seed(self.seed, "noise", self.steps))
        batch = self.method.batch(self.batches[self.steps % self.steps_per_epoch], self.generator)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            terms = self.method.loss(batch)
        self._record({name: term.item() for name, term in terms.items()})
        self.optimizer.zero_grad()
        terms["loss"].backward()
        self.optimizer.step()
        self.steps += 1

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
        return tensors, {"steps": self.steps, "loss_limit": self.loss_limit, "epoch_sums": self.epoch_sums}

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
        self.steps, self.loss_limit, self.epoch_sums = values["steps"], values["loss_limit"], values["epoch_sums"]
        self.batches = self._shuffle()

    def _shuffle(self) -> Tensor:
        """This epoch's rows, `[steps, batch]`. The last batch is filled from the first, so all have one shape."""
        order = torch.randperm(self.train_size, generator=stream("cpu", self.seed, "order", self.epoch))
        return order.repeat(2)[: self.steps_per_epoch * self.batch_size].view(-1, self.batch_size).to(self.device)

    def _record(self, terms: dict[str, float]) -> None:
        if not abs(terms["loss"]) < self.loss_limit:
            raise FloatingPointError(f"the loss reached {terms['loss']:.3g} at step {self.steps + 1}")
        if self.steps == 0:
            self.loss_limit = BLOW_UP * max(1.0, abs(terms["loss"]))
        for name, value in terms.items():
            self.epoch_sums[name] = self.epoch_sums.get(name, 0.0) + value
