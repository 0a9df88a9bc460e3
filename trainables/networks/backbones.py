"""Backbones and projection heads for contrastive and supervised methods.

Clean and adversarial images differ in their statistics, so a network may keep several sets of batch norm. `forward`
takes the number of the set to use.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.splits import Shape

MOST_CELLS = 4
"""The side of the grid that the small network's features are pooled to."""


class Normed(nn.Module):
    """A layer, then the chosen one of its batch norms."""

    def __init__(self, layer: nn.Conv2d | nn.Linear, sets: int) -> None:
        super().__init__()
        norm = nn.BatchNorm2d if isinstance(layer, nn.Conv2d) else nn.BatchNorm1d
        self.layer, self.norms = layer, nn.ModuleList(norm(len(layer.weight)) for _ in range(sets))

    def forward(self, x: Tensor, norm: int) -> Tensor:
        return self.norms[norm](self.layer(x))


def convolution(fan_in: int, fan_out: int, kernel: int, stride: int, sets: int) -> Normed:
    layer = nn.Conv2d(fan_in, fan_out, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return Normed(layer.to(memory_format=torch.channels_last), sets)


class SmallConv(nn.Module):
    """One stride-2 convolution for each width. The features keep a coarse grid of positions."""

    def __init__(self, shape: Shape, widths: Sequence[int], sets: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(convolution(*fans, 3, 2, sets) for fans in pairwise([shape[0], *widths]))
        sides = [math.ceil(side / 2 ** len(widths)) for side in shape[1:]]
        height, width = (min(side, MOST_CELLS) for side in sides)
        self.pool = nn.AdaptiveAvgPool2d((height, width)) if max(sides) > MOST_CELLS else nn.Identity()
        self.features = widths[-1] * height * width

    def forward(self, x: Tensor, norm: int) -> Tensor:
        for stage in self.stages:
            x = stage(x, norm).relu_()
        return self.pool(x).permute(0, 2, 3, 1).flatten(1)  # the order in memory, so nothing is copied


class PlainConv(nn.Module):
    """4×4 convolutions of stride 2 and then one linear layer, with no batch norm. 16x32x100 is Wong et al.'s."""

    def __init__(self, shape: Shape, widths: Sequence[int], sets: int) -> None:
        super().__init__()
        channels = [shape[0], *widths[:-1]]
        self.stages = nn.ModuleList(nn.Conv2d(*fans, 4, stride=2, padding=1) for fans in pairwise(channels))
        self.stages.to(memory_format=torch.channels_last)
        self.features = widths[-1]
        self.last = nn.Linear(channels[-1] * math.prod(side >> len(self.stages) for side in shape[1:]), self.features)

    def forward(self, x: Tensor, norm: int) -> Tensor:
        for stage in self.stages:
            x = stage(x).relu_()
        return self.last(x.permute(0, 2, 3, 1).flatten(1)).relu_()


class BasicBlock(nn.Module):
    def __init__(self, fan_in: int, fan_out: int, stride: int, sets: int) -> None:
        super().__init__()
        self.first, self.second = (
            convolution(fan_in, fan_out, 3, stride, sets),
            convolution(fan_out, fan_out, 3, 1, sets),
        )
        self.shortcut = convolution(fan_in, fan_out, 1, stride, sets) if (fan_in, stride) != (fan_out, 1) else None

    def forward(self, x: Tensor, norm: int) -> Tensor:
        branch = self.second(self.first(x, norm).relu_(), norm)
        return branch.add_(x if self.shortcut is None else self.shortcut(x, norm)).relu_()


class ResNet(nn.Module):
    """For small images: a 3×3 stem, no max-pool, and two blocks for each width. 64x128x256x512 is ResNet-18."""

    def __init__(self, shape: Shape, widths: Sequence[int], sets: int) -> None:
        super().__init__()
        self.stem = convolution(shape[0], widths[0], 3, 1, sets)
        self.blocks = nn.ModuleList()
        for stage, (fan_in, fan_out) in enumerate(pairwise([widths[0], *widths])):
            self.blocks.append(BasicBlock(fan_in, fan_out, 2 if stage else 1, sets))
            self.blocks.append(BasicBlock(fan_out, fan_out, 1, sets))
        self.features = widths[-1]

    def forward(self, x: Tensor, norm: int) -> Tensor:
        x = self.stem(x, norm).relu_()
        for block in self.blocks:
            x = block(x, norm)
        return x.mean((2, 3))


class NormedHead(nn.Module):
    """Linear layers that each have batch norm, the last one too."""

    def __init__(self, widths: Sequence[int], sets: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Normed(nn.Linear(*fans, bias=False), sets) for fans in pairwise(widths))

    def forward(self, x: Tensor, norm: int) -> Tensor:
        for position, layer in enumerate(self.layers):
            if position > 0:
                x = x.relu()
            x = layer(x, norm)
        return x


BACKBONES: dict[str, Callable[[Shape, Sequence[int], int], Any]] = {
    "resnet": ResNet,
    "conv": SmallConv,
    "plain": PlainConv,
}
"""Each builds a module from the shape, the widths and the number of sets of batch norm. `features` is its width."""
