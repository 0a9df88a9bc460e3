"""Attacks that only query the model, a whole population of candidates at a time."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from trainables.attacks.losses import Model
from trainables.threat_model import ThreatModel

BATCH_VALUES = 2**21
"""Pixel values in one forward pass, unless one image's population has more."""


def noise(model: Model, x: Tensor, labels: Tensor, threat: ThreatModel, generator: Generator, *, draws: int) -> Tensor:
    """Try uniform points of the ball."""

    def candidates(images: Tensor, numbers: range) -> Tensor:
        offsets = threat.random_offset(x.new_empty(len(numbers), 1, *x.shape[1:]), generator)
        return threat.project(threat.start(images, offsets), threat.ball(images))

    return _first_that_fools(model, x, labels, candidates, draws)


def spatial(
    model: Model, x: Tensor, labels: Tensor, threat: ThreatModel, generator: Generator, *, angles: int, shifts: int
) -> Tensor:
    """Every rotation and shift of a grid (Engstrom, Tran, Tsipras, Schmidt and Madry, 2019)."""
    grid = spatial_grid(x.shape[2], x.shape[3], angles, shifts).to(x)
    return _first_that_fools(model, x, labels, lambda images, numbers: move(images, grid[numbers]), len(grid))


def spatial_grid(height: int, width: int, angles: int, shifts: int) -> Tensor:
    """Return `[moves, 3]`: degrees, pixels down and pixels right, up to 30° and a tenth of a side (3 on CIFAR)."""
    extents = ((30, angles), (round(height / 10), shifts), (round(width / 10), shifts))
    return torch.cartesian_prod(*(torch.linspace(-most, most, n, dtype=torch.float64) for most, n in extents))


def move(x: Tensor, moves: Tensor) -> Tensor:
    """Turn each image anticlockwise about its centre, then shift it. Returns `[moves, n, C, H, W]`.

    Sampling is bilinear, and what lies outside the image is zero.
    """
    n, channels, height, width = x.shape
    degrees, down, right = moves.T[..., None, None]
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    rows = torch.arange(height).to(x)[:, None] - (height - 1) / 2 - down
    columns = torch.arange(width).to(x) - (width - 1) / 2 - right
    sources = torch.stack([(cos * columns - sin * rows) * 2 / width, (sin * columns + cos * rows) * 2 / height], 3)
    # All images take the same moves, so they are sampled as the channels of one.
    stack = x.reshape(1, -1, height, width).expand(len(moves), -1, -1, -1)
    return F.grid_sample(stack, sources, align_corners=False).unflatten(1, (n, channels))


def one_pixel(
    model: Model,
    x: Tensor,
    labels: Tensor,
    threat: ThreatModel,
    generator: Generator,
    *,
    pixels: int,
    population: int,
    generations: int,
) -> Tensor:
    """Differential evolution of a few pixels' places and colours (Su, Vargas and Sakurai, 2019)."""
    result = x.clone()
    at_once = max(1, BATCH_VALUES // (population * x[0].numel()))
    for rows in torch.arange(len(x), device=x.device).split(at_once):
        # For each image and member, each pixel's row, column and channels, all in 0..1.
        genes = x.new_empty(len(rows), population, pixels, 2 + x.shape[1]).uniform_(generator=generator)
        members, fitness = genes, x.new_full((len(rows), population), math.inf)
        for _ in range(generations + 1):
            candidates = _paint(x[rows], genes)
            logits = model(candidates.flatten(0, 1)).unflatten(0, (len(rows), population))
            right = logits.log_softmax(2).take_along_dim(labels[rows, None, None], 2)[..., 0]
            # A child replaces its parent if it leaves the right class no more likely.
            improved = right <= fitness
            members = torch.where(improved[..., None, None], genes, members)
            fitness = right.minimum(fitness)
            broken, first = (logits.argmax(2) != labels[rows, None]).max(1)
            result[rows[broken]] = candidates[broken, first[broken]]
            rows, members, fitness = rows[~broken], members[~broken], fitness[~broken]
            if not len(rows):
                break
            a, b, c = (members[:, chosen] for chosen in _three_distinct(population, generator))
            genes = (a + 0.5 * (b - c)).clamp(0, 1)
    return result


def _paint(x: Tensor, genes: Tensor) -> Tensor:
    """Return `[n, population, C, H, W]`: each image with each member's pixels painted on."""
    n, channels, height, width = x.shape
    row, column = ((genes[..., axis] * side).long().clamp(max=side - 1) for axis, side in enumerate((height, width)))
    painted = x.reshape(n, 1, channels, -1).repeat(1, genes.shape[1], 1, 1)
    for places, colors in zip((row * width + column).unbind(2), genes[..., 2:].unbind(2), strict=True):
        painted.scatter_(3, places[..., None, None].expand(-1, -1, channels, 1), colors[..., None])
    return painted.unflatten(3, (height, width))


def _three_distinct(population: int, generator: Generator) -> Tensor:
    """Choose three different members for each member. Returns their indices, `[3, population]`."""
    return torch.rand(population, population, generator=generator, device=generator.device).topk(3, 1).indices.T


def _first_that_fools(
    model: Model, x: Tensor, labels: Tensor, candidates: Callable[[Tensor, range], Tensor], count: int
) -> Tensor:
    """Return for each image the first of its `count` candidates that is misclassified, or else the image itself.

    `candidates` takes `n` images and a range of candidates' numbers, and returns `[numbers, n, C, H, W]`.
    """
    result, rows, tried = x.clone(), torch.arange(len(x), device=x.device), 0
    while len(rows) and tried < count:
        at_once = max(1, BATCH_VALUES // (len(rows) * x[0].numel()))
        numbers = range(tried, min(count, tried + at_once))
        tried = numbers.stop
        images = candidates(x[rows], numbers)
        predicted = model(images.flatten(0, 1)).argmax(1).view(len(numbers), -1)
        broken, first = (predicted != labels[rows]).max(0)
        result[rows[broken]] = images[first[broken], broken]
        rows = rows[~broken]
    return result
