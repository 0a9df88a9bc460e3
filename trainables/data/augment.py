"""Views of a batch of images in 0..1, each image with parameters of its own, on the batch's device.

Drawing parameters is apart from applying them, so that each step can be set against torchvision's for one image.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
CROP_TRIES, WIDEST = 10, 4 / 3
PADDING = 4


class Jitter(NamedTuple):
    factors: Tensor
    """`[n, 4]`: for brightness, contrast and saturation, and the turn of the hue."""
    order: Tensor
    """`[n, 4]`: the operation at each position."""


def strong_view(
    x: Tensor, generator: Generator, *, least_area: float, flip: bool, strength: float = 1.0, color_first: bool = False
) -> Tensor:
    """SimCLR's view: a random resized crop, a flip, colour jitter and sometimes greyscale."""
    boxes, flipped = random_boxes(x, least_area, generator), _chance(0.5 * flip, len(x), generator)
    jitter, greyed = random_jitter(len(x), strength, generator), _chance(0.2 * strength, len(x), generator)

    def recolored(images: Tensor) -> Tensor:
        images = color_jitter(images, jitter)
        return torch.where(_per_image(greyed), grey(images), images)

    return resized_crop(recolored(x), boxes, flipped) if color_first else recolored(resized_crop(x, boxes, flipped))


def weak_view(x: Tensor, generator: Generator, *, flip: bool) -> Tensor:
    """A crop of the image's own size from a copy padded with zeros, and a flip."""
    corners = torch.randint(2 * PADDING + 1, (len(x), 2), generator=generator, device=x.device)
    return padded_crop(x, corners, _chance(0.5 * flip, len(x), generator))


def random_boxes(x: Tensor, least_area: float, generator: Generator) -> Tensor:
    """`[n, 4]`: top, left, height and width. The first of ten tries that fits, or else the whole image."""
    n, _, height, width = x.shape
    area = height * width * _uniform(least_area, 1, generator, n, CROP_TRIES)
    ratio = _uniform(-math.log(WIDEST), math.log(WIDEST), generator, n, CROP_TRIES).exp()
    whole = torch.stack([area.new_full((n, 1), side) for side in (height, width)], 2)
    tries = torch.cat([torch.stack([area / ratio, area * ratio], 2).sqrt().round().clamp(min=1), whole], 1)
    first = (tries <= whole).all(2).byte().argmax(1)
    sides = tries.take_along_dim(first[:, None, None], 1)[:, 0]
    return torch.cat([(_uniform(0, 1, generator, n, 2) * (whole[:, 0] - sides + 1)).floor(), sides], 1)


def resized_crop(x: Tensor, boxes: Tensor, flipped: Tensor) -> Tensor:
    """Each box, stretched bilinearly to the image's size."""

    def stretch(start: Tensor, length: Tensor, side: int) -> Tensor:
        """`[n, 1, side, side]`: each output pixel's weights on the input's."""
        pixels = torch.arange(side, device=x.device)
        source = start + ((pixels + 0.5) * length / side - 0.5).clamp(min=0).minimum(length - 1)
        return (1 - (source[:, None, :, None] - pixels).abs()).clamp(min=0)

    top, left, height, width = boxes.to(x.dtype).split(1, dim=1)
    columns = stretch(left, width, x.shape[3])
    columns = torch.where(_per_image(flipped), columns.flip(2), columns)
    return (stretch(top, height, x.shape[2]) @ x @ columns.mT).clamp(0, 1)


def padded_crop(x: Tensor, corners: Tensor, flipped: Tensor) -> Tensor:
    n, _, height, width = x.shape
    windows = F.pad(x, (PADDING,) * 4).unfold(2, height, 1).unfold(3, width, 1)
    cropped = windows[torch.arange(n, device=x.device), :, corners[:, 0], corners[:, 1]]
    return torch.where(_per_image(flipped), cropped.flip(3), cropped)


def random_jitter(n: int, strength: float, generator: Generator) -> Jitter:
    changes = strength * _uniform(-1, 1, generator, n, 4) * _chance(0.8 * strength, n, generator)[:, None]
    factors = torch.cat([1 + 0.4 * changes[:, :HUE], 0.1 * changes[:, HUE:]], 1)
    return Jitter(factors, _uniform(0, 1, generator, n, 4).argsort(1))


def color_jitter(x: Tensor, jitter: Jitter) -> Tensor:
    """The other three operations are one kind of blend, so every order is some blends, the hue, and the rest."""
    factors = jitter.factors.to(x.dtype).gather(1, jitter.order)
    hue_at = (jitter.order == HUE).byte().argmax(1)

    def blend(x: Tensor, position: int, now: Tensor) -> Tensor:
        operation, greyed = _per_image(jitter.order[:, position]), grey(x)
        target = (operation == SATURATION) * greyed + (operation == CONTRAST) * greyed.mean((2, 3), keepdim=True)
        return target.lerp(x, _per_image(factors[:, position].where(now, 1))).clamp(0, 1)

    for position in range(3):
        x = blend(x, position, position < hue_at)
    if x.shape[1] == 3:
        x = turn_hue(x, jitter.factors[:, HUE].to(x.dtype))
    for position in range(1, 4):
        x = blend(x, position, position > hue_at)
    return x


def turn_hue(x: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = x.split(1, dim=1)
    value = x.amax(1, keepdim=True)
    chroma = value - x.amin(1, keepdim=True)
    lead = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, lead) / chroma.clamp(min=1e-12) + 6 * _per_image(turns)
    away = (sixths + torch.arange(5, 0, -2, device=x.device)[:, None, None]) % 6
    return value - chroma * away.minimum(4 - away).clamp(0, 1)


def grey(x: Tensor) -> Tensor:
    return x if x.shape[1] == 1 else 0.2989 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]


def high_pass(x: Tensor, radius: float) -> Tensor:
    """Without the frequencies, in cycles per image, that lie strictly within `radius`. Not clipped."""
    return torch.fft.irfft2(torch.fft.rfft2(x) * _high_frequencies(*x.shape[-2:], radius, x.device), x.shape[-2:])


@lru_cache(maxsize=4)
def _high_frequencies(height: int, width: int, radius: float, device: torch.device) -> Tensor:
    down, across = torch.arange(height, device=device), torch.arange(width // 2 + 1, device=device)
    return down.minimum(height - down)[:, None] ** 2 + across**2 >= radius**2


def _uniform(low: float, high: float, generator: Generator, *shape: int) -> Tensor:
    return torch.empty(shape, device=generator.device).uniform_(low, high, generator=generator)


def _chance(probability: float, n: int, generator: Generator) -> Tensor:
    return _uniform(0, 1, generator, n) < probability


def _per_image(values: Tensor) -> Tensor:
    return values[:, None, None, None]
