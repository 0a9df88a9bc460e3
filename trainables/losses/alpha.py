"""How α follows the distance d between clean and adversarial features: the closer, the more the adversary is trusted.

Each shape maps closeness, 0 at d_max and 1 at d_min, to the share of the way from α_min to α_max. None ever falls.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

Curve = Callable[[Tensor], Tensor]

SHAPES: dict[str, Curve] = {
    "constant": torch.zeros_like,
    "linear": lambda closeness: closeness,
    "cosine": lambda closeness: (1 - (math.pi * closeness).cos()) / 2,
    "exponential": lambda closeness: (4 * closeness).expm1() / math.expm1(4),
    "step": lambda closeness: (closeness >= 0.5).to(closeness.dtype),
}


def through_knots(knots: Sequence[float], closeness: Tensor) -> Tensor:
    """Piecewise linear from 0 to 1 through evenly spaced heights, which are sorted so that any choice is monotone."""
    heights = [0.0, *sorted(knots), 1.0]
    pieces = len(heights) - 1
    rises = [(heights[i + 1] - heights[i]) * (pieces * closeness - i).clamp(0, 1) for i in range(pieces)]
    return torch.stack(rises).sum(0)


def alpha_at(d: Tensor, shape: Curve, alpha_min: float, alpha_max: float, d_min: Tensor, d_max: Tensor) -> Tensor:
    # Where d_min is not under d_max there is no room for a ramp, and α jumps at d_max.
    closeness = torch.where(d_max > d_min, (d_max - d) / (d_max - d_min), d <= d_max).clamp(0, 1)
    return alpha_min + (alpha_max - alpha_min) * shape(closeness)


class AlphaSchedule(nn.Module):
    """Holds α at α_min through a warm-up, whose mean distance is d_max from then on."""

    distance_sum: Tensor
    images: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        knots = (config.alpha_knot1, config.alpha_knot2, config.alpha_knot3)
        self.shape = (
            partial(through_knots, knots) if config.alpha_schedule == "learned" else SHAPES[config.alpha_schedule]
        )
        self.register_buffer("distance_sum", torch.zeros((), dtype=torch.float64))
        self.register_buffer("images", torch.zeros((), dtype=torch.float64))

    def forward(self, d: Tensor, batch_size: int, warming_up: bool) -> Tensor:
        config = self.config
        if warming_up:
            self.distance_sum += batch_size * d.double()
            self.images += batch_size
            return torch.full_like(d, config.alpha_min)
        d_max = (self.distance_sum / self.images.clamp(min=1)).to(d.dtype)
        d_min = config.d_min * (d_max if config.d_min_relative else torch.ones_like(d_max))
        return alpha_at(d, self.shape, config.alpha_min, config.alpha_max, d_min, d_max)
