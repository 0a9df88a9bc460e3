"""One step of several same-shape trials at once: their weights are stacked, and their loss runs under `vmap`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.func import stack_module_state, vmap

from trainables.method import Batch
from trainables.optimizers import Adam
from trainables.torch_internals import apply_moves
from trainables.training.compiling import Tensors, differentiate
from trainables.training.loop import Loop
from trainables.training.stepping import Means, Stepper

MOMENTS = ("exp_avg", "exp_avg_sq")


class Stack(Stepper):
    """Lasts for one phase. After a step, each loop's own tensors are views of the stack's, so it can save and score."""

    def __init__(self, loops: list[Loop]) -> None:
        self.loops, self.method = loops, loops[0].method
        for loop in loops:
            loop.follow_schedule()
        self.weights, self.buffers = stack_module_state([loop.method for loop in loops])
        # Adam takes one rate. So it steps from zero at a rate of 1, and each member scales that by its own.
        self.moves = {name: torch.zeros_like(parameter) for name, parameter in self.weights.items()}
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

    @property
    def ended(self) -> bool:
        return self.started and self.loops[0].steps in self.loops[0].phase_starts

    def step(self) -> list[Means | FloatingPointError]:
        """Return what `Loop.step` gives or raises, for each member. If the first step raises, none has changed."""
        return self.take_step(self.loops)

    def next_batch(self) -> Batch:
        if self.started:  # For the first step, `__init__` has followed the schedules.
            for loop in self.loops:
                loop.follow_schedule()
        # Members with one seed see the same images and noise.
        loop_by_seed = {loop.seed: loop for loop in self.loops}
        drawn = {seed: loop.draw_batch() for seed, loop in loop_by_seed.items()}
        batches = [drawn[loop.seed] for loop in self.loops]
        return {key: torch.stack([batch[key] for batch in batches]) for key in batches[0]}

    def loss(self, weights: Tensors, buffers: Tensors, batch: Batch) -> Tensors:
        with _norms_in_full_precision(self.method):
            return vmap(self.loops[0].loss)(weights, buffers, batch)

    def backward(self, batch: Batch) -> Tensors:
        terms, gradients = differentiate(self.loss, self.weights, self.buffers, batch)
        self.set_gradients(gradients)
        return terms

    def set_gradients(self, gradients: Tensors) -> None:
        for name, gradient in gradients.items():
            self.moves[name].grad = gradient

    def update(self, terms: Tensors) -> Sequence[Tensor]:
        self.optimizer.step()
        weights, moves, rates = list(self.weights.values()), list(self.moves.values()), list(self.rates.values())
        with torch.no_grad():
            apply_moves(weights, moves, rates, self.loops[0].rate_share)
        if not self.started:
            self._share_memory()
        return torch.stack(list(terms.values()), 1).unbind()

    def _share_memory(self) -> None:
        self.started = True
        for member, (loop, own) in enumerate(zip(self.loops, self.own, strict=True)):
            for name, buffer in loop.method.named_buffers():
                buffer.data = self.buffers[name][member]
            for name, parameter in own.items():
                parameter.data = self.weights[name].data[member]
                if state := self.optimizer.state.get(self.moves[name]):
                    moments = {key: state[key][member] for key in MOMENTS}
                    loop.optimizer.state[parameter] = moments | {"step": state["step"]}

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
