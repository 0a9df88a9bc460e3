"""Optimisers, and how their rates change through a phase."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor
from torch.optim import SGD, Optimizer

MOMENTUM = 0.9
TRUST = 0.001


class Lean(Optimizer):
    """Without the wrappers that hide these from `torch.compile`: their first call takes a second to import it."""

    add_param_group = unwrap(Optimizer.add_param_group)
    state_dict = unwrap(Optimizer.state_dict)
    load_state_dict = unwrap(Optimizer.load_state_dict)
    zero_grad = unwrap(Optimizer.zero_grad)


class LBFGS(Lean, torch.optim.LBFGS):
    pass


class Adam(Lean, torch.optim.Adam):
    """torch's fused Adam, without checks that take nearly as long as a small network's update."""

    def __init__(self, parameters: Iterable[Any], **options: Any) -> None:
        super().__init__(parameters, fused=True, **options)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            tensors: list[Any] = [[] for _ in range(6)]
            weights, *_, steps = tensors
            self._init_group(group, *tensors)
            if weights:
                options = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
                torch._foreach_add_(steps, 1)
                torch._fused_adam_(*tensors, beta1=group["betas"][0], beta2=group["betas"][1], **options)


class LARS(SGD):
    """SGD with momentum, each tensor's step scaled to its own size (You, Gitman and Ginsburg, 2017)."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, lr, MOMENTUM, foreach=True)
        self.decay = weight_decay

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for weight in (weight for group in self.param_groups for weight in group["params"] if weight.grad is not None):
            size, slope = weight.norm(), weight.grad.norm()
            ratio = torch.where((size > 0) & (slope > 0), TRUST * size / (slope + self.decay * size), 1)
            weight.grad.add_(weight, alpha=self.decay).mul_(ratio)
        super().step()


OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "sgd": partial(SGD, momentum=MOMENTUM, foreach=True),
    "lars": LARS,
    "adam": Adam,
}


def cosine(progress: float, warm_up: float) -> float:
    """The share of the peak rate at `progress` in 0..1: a straight rise until `warm_up`, then half a cosine."""
    if progress < warm_up:
        return progress / warm_up
    return (1 + math.cos(math.pi * (progress - warm_up) / (1 - warm_up))) / 2
