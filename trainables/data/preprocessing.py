"""The space in which an autoencoder models images: plain pixels, or dequantised logits."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from trainables.data.splits import Data, Shape, fetch
from trainables.randomness import stream

MARGIN = 1e-6
"""Keeps a dequantised pixel off 0 and 1 (the λ of Papamakarios, Pavlakou and Murray, 2017)."""


class Observed(NamedTuple):
    y: Tensor
    shift: Tensor
    """Per image, what turns a log-density of `y` into the one reported."""


def to_logits(levels: Tensor) -> Observed:
    """From pixel values in [0, 256). The shift is the log-Jacobian, so densities are over those values."""
    t = MARGIN + (1 - 2 * MARGIN) * levels / 256
    log_t, log_rest = t.log(), (-t).log1p()
    return Observed(log_t - log_rest, (math.log((1 - 2 * MARGIN) / 256) - log_t - log_rest).flatten(1).sum(1))


@lru_cache(maxsize=3)
def _dequantised(data: Data, split: str) -> Observed:
    """The noise is drawn once for a data set, and on the CPU, so that all trials model the same numbers."""
    images, generator = getattr(data, split).images, stream("cpu", "dequantise", split)
    y, shifts = torch.empty_like(images, dtype=torch.float32), []
    for part, out in zip(images.split(250), y.split(250), strict=True):
        logits, shift = to_logits(part.cpu() + torch.rand(part.shape, dtype=torch.float64, generator=generator))
        out.copy_(logits)
        shifts.append(shift)
    return Observed(y, torch.cat(shifts).to(images.device))


class Plain(nn.Module):
    """Pixels in 0..1, decoded through a sigmoid."""

    mean_shift: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("mean_shift", torch.zeros(()))

    def fit(self, data: Data) -> None:
        pass

    @staticmethod
    def observe(data: Data, split: str, rows: slice) -> Observed:
        images = getattr(data, split).floats(rows)
        return Observed(images, images.new_zeros(len(images)))

    def training_batch(self, data: Data, rows: Tensor, generator: Generator) -> Tensor:
        return data.training_images(rows, generator)

    def from_image(self, x: Tensor) -> Tensor:
        return x

    def to_image(self, y: Tensor) -> Tensor:
        return y.clamp(0, 1)

    def before_encoder(self, y: Tensor) -> Tensor:
        return y

    def after_decoder(self, output: Tensor) -> Tensor:
        return output.sigmoid()


class Logit(Plain):
    """Dequantised logits, decoded linearly. Networks see them centred, since a black pixel is near -6.5."""

    centre: Tensor
    spread: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.register_buffer("centre", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(()))

    def fit(self, data: Data) -> None:
        y, shift = _dequantised(data, "train")
        self.centre.copy_(y.mean(0))
        self.spread.copy_(y.var(0).mean().sqrt())
        self.mean_shift.copy_(shift.mean())

    @staticmethod
    def observe(data: Data, split: str, rows: slice) -> Observed:
        return Observed(*(fetch(part, rows, data.device) for part in _dequantised(data, split)))

    def training_batch(self, data: Data, rows: Tensor, generator: Generator) -> Tensor:
        return fetch(_dequantised(data, "train").y, rows, data.device)

    def from_image(self, x: Tensor) -> Tensor:
        """Each pixel at the middle of its bin: no noise, so a classifier is a function that can be attacked."""
        return to_logits(255 * x + 0.5).y

    def to_image(self, y: Tensor) -> Tensor:
        return ((256 * (y.sigmoid() - MARGIN) / (1 - 2 * MARGIN) - 0.5) / 255).clamp(0, 1)

    def before_encoder(self, y: Tensor) -> Tensor:
        return (y - self.centre) / self.spread

    def after_decoder(self, output: Tensor) -> Tensor:
        return self.centre + output


PREPROCESSING = {"plain": Plain, "logit": Logit}
