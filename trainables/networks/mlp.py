"""Fully connected networks."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from trainables.data.splits import Shape


def mlp(inputs: int, hidden: Sequence[int], outputs: int, batch_norm: bool = False) -> nn.Sequential:
    widths = [inputs, *hidden]
    layers = nn.Sequential()
    for fan_in, fan_out in pairwise(widths):
        # Batch norm cancels a bias, and Adam would turn that bias's rounding noise into full-size steps.
        layers.append(nn.Linear(fan_in, fan_out, bias=not batch_norm))
        if batch_norm:
            layers.append(nn.BatchNorm1d(fan_out))
        layers.append(nn.ReLU())
    return layers.append(nn.Linear(widths[-1], outputs))


def encoder(shape: Shape, hidden: Sequence[int], outputs: int, batch_norm: bool) -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), *mlp(math.prod(shape), hidden, outputs, batch_norm))


def decoder(latent: int, hidden: Sequence[int], shape: Shape, batch_norm: bool) -> nn.Sequential:
    return mlp(latent, hidden, math.prod(shape), batch_norm).append(nn.Unflatten(1, shape))
