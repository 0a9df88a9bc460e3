"""Projected gradient ascent in the L∞ ball (Madry et al., 2018), for a fixed number of steps."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor


class Box(NamedTuple):
    """The images in 0..1 within an L∞ radius of some others."""

    low: Tensor
    high: Tensor

    @classmethod
    def around(cls, x: Tensor, eps: float | Tensor) -> "Box":
        return cls((x - eps).clamp(min=0), (x + eps).clamp(max=1))

    def step(self, x: Tensor, gradient: Tensor, stride: Tensor) -> Tensor:
        return x.addcmul(gradient.sign(), stride).clamp(*self)


def random_start(x: Tensor, generator: Generator) -> Tensor:
    """A uniform point of the unit box for each image. Drawn apart from `pgd`, which can then run inside a loss."""
    return torch.empty_like(x).uniform_(-1, 1, generator=generator)


@torch.no_grad()
def pgd(
    objective: Callable[[Tensor], Tensor],
    x: Tensor,
    start: Tensor,
    eps: float | Tensor,
    steps: int,
    reach: float = 2.5,
    clip_start: bool = True,
) -> Tensor:
    """Raise the sum of `objective` by signed steps of `reach` · eps / steps from `x + eps * start`.

    Only the input's gradient is computed, and no value is read back, so this stacks and needs no host sync.
    """
    box, stride = Box.around(x, eps), x.new_ones(()) * (reach * eps / steps)
    adversarial = (x + eps * start).clamp(*box) if clip_start else x + eps * start
    for _ in range(steps):
        adversarial = box.step(adversarial, input_gradient(objective, adversarial), stride)
    return adversarial


def input_gradient(objective: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    # Under vmap only torch.func can differentiate; elsewhere its wrappers would add a fifth to an attack.
    if torch._C._are_functorch_transforms_active():
        return torch.func.grad(lambda images: objective(images).sum())(x)
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(objective(x).sum(), x)[0]
