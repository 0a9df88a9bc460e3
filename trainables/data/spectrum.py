"""The principal axes of a training split, in float64."""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from trainables.data.preprocessing import PREPROCESSING
from trainables.data.splits import Data

MAX_PIXELS = 4096
"""Above this, a full covariance takes minutes and gigabytes."""
MOST_VALUES = 2**27


class Spectrum(NamedTuple):
    mean: Tensor
    variances: Tensor
    """The eigenvalues of the covariance (divided by N, not N - 1), largest first."""
    axes: Tensor
    """The eigenvectors, as columns."""


@lru_cache(maxsize=1)
def principal_axes(data: Data, preprocessing: str) -> Spectrum:
    observe, n, pixels = PREPROCESSING[preprocessing].observe, len(data.train), math.prod(data.shape)
    total = torch.zeros(pixels, dtype=torch.float64, device=data.device)
    products = total.new_zeros(pixels, pixels)
    for first in range(0, n, 2000):
        y = observe(data, "train", slice(first, first + 2000)).y.flatten(1).double()
        total += y.sum(0)
        products.addmm_(y.T, y)
    mean = total / n
    variances, axes = torch.linalg.eigh(products / n - mean.outer(mean))
    return Spectrum(mean, variances.flip(0).clamp(min=0), axes.flip(1))


def eigenvalues(data: Data, preprocessing: str) -> list[float]:
    """Return them largest first. For images of over `MAX_PIXELS` values, they come from at most that many images."""
    if math.prod(data.shape) <= MAX_PIXELS:
        return principal_axes(data, preprocessing).variances.tolist()
    images = min(MAX_PIXELS, MOST_VALUES // math.prod(data.shape))
    y = PREPROCESSING[preprocessing].observe(data, "train", slice(images)).y.flatten(1).double()
    centred = y - y.mean(0)
    return torch.linalg.eigvalsh(centred @ centred.T / len(y)).flip(0).clamp(min=0).tolist()
