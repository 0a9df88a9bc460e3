"""Optimisers, and how their rates change through a phase."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Optimizer

from trainables.torch_internals import UnwrappedOptimizer, fused_adam_step

MOMENTUM = 0.9
TRUST = 0.001


class LBFGS(UnwrappedOptimizer, torch.optim.LBFGS):
    pass


class Adam(UnwrappedOptimizer, torch.optim.Adam):
    """torch's fused Adam, without checks that take nearly as long as a small network's update."""

    def __init__(self, parameters: Iterable[Any], **options: Any) -> None:
        super().__init__(parameters, fused=True, **options)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        fused_adam_step(self)


class LARS(SGD):
    """SGD with momentum, each tensor's step scaled to its own size (You, Gitman and Ginsburg, 2017)."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, lr, MOMENTUM, foreach=True)
        self.decay = weight_decay

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        weights = [weight for group in self.param_groups for weight in group["params"]]
        for weight in weights:
            if weight.grad is None:
                continue
            size, slope = weight.norm(), weight.grad.norm()
            ratio = torch.where((size > 0) & (slope > 0), TRUST * size / (slope + self.decay * size), 1)
            weight.grad.add_(weight, alpha=self.decay).mul_(ratio)
        super().step()


OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "sgd": partial(SGD, momentum=MOMENTUM, foreach=True),
    "lars": LARS,
    "adam": Adam,
    "adamw": partial(torch.optim.AdamW, fused=True),
}
"""What each value of `optimizer` builds, from parameters, `lr` and `weight_decay`. An entry may be added later."""


def cosine(progress: float, warm_up: float) -> float:
    """The share of the peak rate at `progress` in 0..1: a straight rise until `warm_up`, then half a cosine."""
    if progress < warm_up:
        return progress / warm_up
    return (1 + math.cos(math.pi * (progress - warm_up) / (1 - warm_up))) / 2


def triangle(progress: float, warm_up: float) -> float:
    return progress / warm_up if progress < warm_up else (1 - progress) / (1 - warm_up)


def steps(progress: float, warm_up: float) -> float:
    """The rate falls tenfold at a half and at three quarters."""
    return 0.1 ** ((progress > 0.5) + (progress > 0.75))


SCHEDULES: dict[str, Callable[[float, float], float]] = {
    "constant": lambda progress, warm_up: 1.0,
    "cosine": cosine,
    "triangle": triangle,
    "steps": steps,
}
