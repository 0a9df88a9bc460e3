"""Projected gradient ascent (Madry et al., 2018), for a fixed number of steps."""

from collections.abc import Callable

import torch
from torch import Tensor

from trainables.threat_model import ThreatModel
from trainables.torch_internals import inside_vmap


@torch.no_grad()
def pgd(
    objective: Callable[[Tensor], Tensor],
    x: Tensor,
    offset: Tensor,
    threat: ThreatModel,
    steps: int,
    reach: float = 2.5,
    clip_start: bool = True,
) -> Tensor:
    """Raise the sum of `objective` by `steps` equal steps, whose lengths add up to `reach` radii.

    The attack starts `offset` away from `x`, in units of the radius, as `threat.random_offset` draws it.
    Only the input's gradient is computed, and no value is read back, so this stacks and needs no host sync.
    """
    ball = threat.ball(x)
    length = x.new_ones(()) * (reach * threat.radius / steps)
    adversarial = threat.start(x, offset)
    if clip_start:
        adversarial = threat.project(adversarial, ball)
    for _ in range(steps):
        gradient = input_gradient(objective, adversarial)
        adversarial = threat.project(threat.step(adversarial, gradient, length), ball)
    return adversarial


def input_gradient(objective: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    # Under vmap only torch.func can differentiate; elsewhere its wrappers would add a fifth to an attack.
    if inside_vmap():
        return torch.func.grad(lambda images: objective(images).sum())(x)
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(objective(x).sum(), x)[0]
