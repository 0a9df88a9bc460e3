"""Convolutional networks, plain or residual. Each width is one stage, which halves or doubles the image's sides."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from trainables.data.splits import Shape


class Residual(nn.Module):
    """Adds two 3×3 convolutions to their input, as a ResNet's basic block does."""

    def __init__(self, channels: int, batch_norm: bool) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1, bias=not batch_norm) for _ in range(2))
        self.branch = nn.Sequential(first, _norm(channels, batch_norm), nn.ReLU(), second, _norm(channels, batch_norm))

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.branch(x)).relu()


def encoder(shape: Shape, widths: Sequence[int], outputs: int, batch_norm: bool, residual: bool) -> nn.Sequential:
    channels = [shape[0], *widths]
    layers = nn.Sequential()
    for fan_in, fan_out in pairwise(channels):
        layers.append(nn.Conv2d(fan_in, fan_out, 3, stride=2, padding=1, bias=not batch_norm))
        layers.extend(_finish_stage(fan_out, batch_norm, residual))
    features = channels[-1] * math.prod(_sides(shape, len(widths)))
    return layers.extend([nn.Flatten(), nn.Linear(features, outputs)])


def decoder(latent: int, widths: Sequence[int], shape: Shape, batch_norm: bool, residual: bool) -> nn.Sequential:
    channels = [*widths, shape[0]]
    seed_shape = (channels[0], *_sides(shape, len(widths)))
    layers = nn.Sequential(nn.Linear(latent, math.prod(seed_shape)), nn.Unflatten(1, seed_shape))
    for halvings, (fan_in, fan_out) in zip(reversed(range(len(widths))), pairwise(channels), strict=True):
        layers.extend(_finish_stage(fan_in, batch_norm, residual))
        height, width = _sides(shape, halvings)
        kernel = (4 - height % 2, 4 - width % 2)  # 4 doubles a side; 3 doubles it less one
        last = halvings == 0
        layers.append(nn.ConvTranspose2d(fan_in, fan_out, kernel, stride=2, padding=1, bias=last or not batch_norm))
    return layers


def _sides(shape: Shape, halvings: int) -> list[int]:
    return [math.ceil(side / 2**halvings) for side in shape[1:]]


def _norm(channels: int, batch_norm: bool) -> nn.Module:
    return nn.BatchNorm2d(channels) if batch_norm else nn.Identity()


def _finish_stage(channels: int, batch_norm: bool, residual: bool) -> list[nn.Module]:
    layers = [_norm(channels, batch_norm), nn.ReLU()]
    if residual:
        layers.append(Residual(channels, batch_norm))
    return layers
