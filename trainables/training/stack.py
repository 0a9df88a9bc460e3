"""One step of several same-shape trials at once: their weights are stacked, and their loss runs under `vmap`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from torch.func import stack_module_state, vmap

from trainables.method import Batch
from trainables.optimizers import Adam
from trainables.training.compiling import Program, Tensors, differentiate
from trainables.training.loop import Loop

MOMENTS = ("exp_avg", "exp_avg_sq")
Means = dict[str, float] | None


class Stack:
    """Lasts for one phase. After a step, each loop's own tensors are views of the stack's, so it can save and score."""

    def __init__(self, loops: list[Loop]) -> None:
        self.loops, self.method = loops, loops[0].method
        for loop in loops:
            loop.follow_schedule()
        self.parameters, self.buffers = stack_module_state([loop.method for loop in loops])
        # Adam takes one rate. So it steps from zero at a rate of 1, and each member scales that by its own.
        self.moves = {name: torch.zeros_like(parameter) for name, parameter in self.parameters.items()}
        self.optimizer = Adam(self.moves.values(), lr=1, betas=self.method.betas)
        self.own = [dict(loop.method.named_parameters()) for loop in loops]
        self.rates = {}
        for name, move in self.moves.items():
            rates = move.new_tensor([loop.method.learning_rate(name) for loop in loops])
            self.rates[name] = rates.view(-1, *[1] * (move.ndim - 1))
            states = [loop.optimizer.state.get(own[name]) for loop, own in zip(loops, self.own, strict=True)]
            if states[0]:
                moments = {key: torch.stack([state[key] for state in states if state]) for key in MOMENTS}
                self.optimizer.state[move] = moments | {"step": states[0]["step"].clone()}
        self.started = False
        self.program: Program | None = None

    @property
    def ended(self) -> bool:
        return self.started and self.loops[0].steps in self.loops[0].phase_starts

    def step(self) -> list[Means | FloatingPointError]:
        """What `Loop.step` gives or raises, for each member. If the first step raises, no member has changed."""
        began, first = time.perf_counter(), self.loops[0]
        for loop in self.loops if self.started else []:
            loop.follow_schedule()
        # Members with one seed see the same images and noise.
        drawn = {seed: loop.draw_batch() for seed, loop in {loop.seed: loop for loop in self.loops}.items()}
        batch = {key: torch.stack([drawn[loop.seed][key] for loop in self.loops]) for key in drawn[first.seed]}
        inputs = self.parameters, self.buffers, batch
        if first.compiled and not self.program:
            self.program = first.compile(self._loss, *inputs)
            for loop in self.loops:
                loop.compiled = first.compiled
            began = time.perf_counter()
        terms, gradients = self.program(*inputs) if self.program else differentiate(self._loss, *inputs)
        for name, gradient in gradients.items():
            self.moves[name].grad = gradient
        self.optimizer.step()
        with torch.no_grad():
            moves = list(self.moves.values())
            torch._foreach_addcmul_(list(self.parameters.values()), moves, list(self.rates.values()), first.rate_share)
            torch._foreach_zero_(moves)
        if not self.started:
            self._share_memory()

        values = torch.stack(list(terms.values()), 1)
        results: list[Means | FloatingPointError] = []
        seconds = (time.perf_counter() - began) / len(self.loops)
        for loop, row in zip(self.loops, values, strict=True):
            try:
                loop.record(tuple(terms), row)
                results.append(loop.end_step(seconds))
            except FloatingPointError as error:
                results.append(error)
        return results

    def _loss(self, parameters: Tensors, buffers: Tensors, batch: Batch) -> Tensors:
        with _norms_in_full_precision(self.method):
            return vmap(self.loops[0].loss)(parameters, buffers, batch)

    def _share_memory(self) -> None:
        self.started = True
        for member, (loop, own) in enumerate(zip(self.loops, self.own, strict=True)):
            for name, buffer in loop.method.named_buffers():
                buffer.data = self.buffers[name][member]
            for name, parameter in own.items():
                parameter.data = self.parameters[name].data[member]
                if state := self.optimizer.state.get(self.moves[name]):
                    loop.optimizer.state[parameter] = {key: state[key][member] for key in MOMENTS} | {
                        "step": state["step"]
                    }

    def release(self) -> None:
        """Give each member a step count and buffers of its own, so that it can go on alone or in another stack."""
        for loop in self.loops:
            for state in loop.optimizer.state.values():
                state["step"] = state["step"].clone()
            for buffer in loop.method.buffers():  # A program on a GPU would update a copy of an unaligned view.
                buffer.data = buffer.clone()


@contextmanager
def _norms_in_full_precision(method: nn.Module) -> Iterator[None]:
    """Under `vmap`, batch norm refuses bf16 input beside float32 statistics."""
    with ExitStack() as hooks:
        for norm in (module for module in method.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)):
            hooks.enter_context(norm.register_forward_pre_hook(lambda norm, inputs: inputs[0].to(norm.weight.dtype)))
        yield
