"""Projected gradient ascent in the L∞ ball (Madry et al., 2018)."""

from collections.abc import Callable

import torch
from torch import Generator, Tensor


def random_start(x: Tensor, generator: Generator) -> Tensor:
    """A uniform point of the unit box for each image. Drawn apart from `pgd`, which can then run inside a loss."""
    return torch.empty_like(x).uniform_(-1, 1, generator=generator)


@torch.no_grad()
def pgd(objective: Callable[[Tensor], Tensor], x: Tensor, start: Tensor, eps: float | Tensor, steps: int) -> Tensor:
    """Raise `objective`, one value per image, by signed steps of 2.5 eps / steps from `x + eps * start`.

    Only the input's gradient is computed. Networks in `objective` must be in eval mode.
    """
    low, high = (x - eps).clamp(min=0), (x + eps).clamp(max=1)
    gradient = torch.func.grad(lambda images: objective(images).sum())
    adversarial = (x + eps * start).clamp(low, high)
    for _ in range(steps):
        adversarial = (adversarial + 2.5 * eps / steps * gradient(adversarial).sign()).clamp(low, high)
    return adversarial
