"""ColorMNIST: a grey image copied into one of the seven non-empty subsets of three channels."""

import torch
from torch import Generator, Tensor

N_COLORS = 7


def random_colors(n: int, generator: Generator) -> Tensor:
    return torch.randint(N_COLORS, (n,), generator=generator, device=generator.device)


def paint(grey: Tensor, colors: Tensor) -> Tensor:
    """`[n, 1, H, W]` to `[n, 3, H, W]`. The bits of colour + 1 switch on red, green and blue."""
    channels = (colors[:, None] + 1) >> torch.arange(3, device=grey.device) & 1
    return grey * channels.to(grey.dtype)[:, :, None, None]
