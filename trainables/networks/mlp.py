"""Fully connected networks. They answer in their input's dtype, so losses stay float32 under autocast."""

import math
from itertools import pairwise

from torch import Tensor, nn

from trainables.config import Widths, layer_widths
from trainables.data.splits import Shape


def mlp(inputs: int, hidden: Widths, outputs: int, batch_norm: bool = False) -> nn.Sequential:
    widths = [inputs, *layer_widths(hidden)]
    layers = nn.Sequential()
    for fan_in, fan_out in pairwise(widths):
        # Batch norm cancels a bias, and Adam would turn that bias's rounding noise into full-size steps.
        layers.append(nn.Linear(fan_in, fan_out, bias=not batch_norm))
        if batch_norm:
            layers.append(nn.BatchNorm1d(fan_out))
        layers.append(nn.ReLU())
    return layers.append(nn.Linear(widths[-1], outputs))


class MLPEncoder(nn.Module):
    def __init__(self, shape: Shape, hidden: Widths, outputs: int, batch_norm: bool) -> None:
        super().__init__()
        self.layers = mlp(math.prod(shape), hidden, outputs, batch_norm)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x.flatten(1)).to(x.dtype)


class MLPDecoder(nn.Module):
    def __init__(self, latent: int, hidden: Widths, shape: Shape) -> None:
        super().__init__()
        self.layers = mlp(latent, hidden, math.prod(shape))
        self.shape = shape

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z).to(z.dtype).sigmoid().unflatten(1, self.shape)
