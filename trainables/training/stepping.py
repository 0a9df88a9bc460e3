"""A training step, which is the same for one trial and for a stack of them."""

import time
from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from trainables.method import Batch
from trainables.training.compiling import Loss, Program, Tensors

Means = dict[str, float] | None
"""The means of an epoch's terms, after the step that ends it."""


class Member(Protocol):
    """The bookkeeping of one trial that takes part in a step."""

    compiled: bool

    def compile(self, loss: Loss, *groups: Tensors) -> Program | None: ...

    def record(self, names: tuple[str, ...], values: Tensor) -> None: ...

    def end_step(self, seconds: float) -> Means: ...


class Stepper:
    """The order of a step. A subclass says how its weights are held and updated."""

    program: Program | None = None
    weights: Tensors
    buffers: Tensors

    def next_batch(self) -> Batch:
        """Move the schedules on to this step, and draw its batch."""
        raise NotImplementedError

    def loss(self, weights: Tensors, buffers: Tensors, batch: Batch) -> Tensors:
        """Return the method's terms, computed with these tensors in place of its own."""
        raise NotImplementedError

    def backward(self, batch: Batch) -> Tensors:
        """Set the gradients without a compiled program, and return the terms."""
        raise NotImplementedError

    def set_gradients(self, gradients: Tensors) -> None:
        raise NotImplementedError

    def update(self, terms: Tensors) -> Sequence[Tensor]:
        """Move the weights along their gradients, and return the terms' values as one row for each member."""
        raise NotImplementedError

    def take_step(self, members: Sequence[Member]) -> list[Means | FloatingPointError]:
        """Return, for each member, what the end of its step gave or the error with which it diverged."""
        began = time.perf_counter()
        batch = self.next_batch()
        first = members[0]
        if first.compiled and not self.program:
            self.program = first.compile(self.loss, self.weights, self.buffers, batch)
            for member in members:
                member.compiled = first.compiled
            began = time.perf_counter()  # Building is not counted as training.
        if self.program:
            terms, gradients = self.program(self.weights, self.buffers, batch)
            self.set_gradients(gradients)
        else:
            terms = self.backward(batch)
        rows = self.update(terms)

        results: list[Means | FloatingPointError] = []
        for member, row in zip(members, rows, strict=True):
            try:
                member.record(tuple(terms), row)
                results.append(member.end_step((time.perf_counter() - began) / len(members)))
            except FloatingPointError as error:
                results.append(error)
        return results
