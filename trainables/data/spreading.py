"""Fixed random orders in which every stretch has the classes in proportion: files are often sorted by class."""

import torch
from torch import Tensor

from trainables.randomness import stream

GOLDEN_RATIO = (1 + 5**0.5) / 2
MOST_MISSED = 3
"""How many images the classes that a stretch lacks may have been due, before it counts as uneven."""


def in_turns(rows: Tensor, labels: Tensor) -> Tensor:
    """The classes take turns, lowest first, so an order begins with one image of each."""
    by_class, rank, counts = _ranked(rows, labels)
    return by_class[(rank / counts).argsort(stable=True)]


def staggered(rows: Tensor, labels: Tensor) -> Tensor:
    """Each class starts at an offset of its own, so a stretch shorter than one turn is still a fair sample."""
    by_class, rank, counts = _ranked(rows, labels)
    offsets = labels[by_class].double() * GOLDEN_RATIO % 1
    # A class of one image stays in the first half, which is for training.
    return by_class[((rank + offsets) / counts.clamp(min=2)).argsort(stable=True)]


def is_uneven(stretch: Tensor, rows: Tensor, labels: Tensor) -> bool:
    """Whether a stretch of `rows` misses many classes, as it does where they are small and take turns."""
    counts = labels[rows].bincount()
    missed = (labels[stretch].bincount(minlength=len(counts)) == 0) & (counts > 1)
    return int(counts[missed].sum()) * len(stretch) > MOST_MISSED * len(rows)


def _ranked(rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows by class and shuffled within it; each one's place in its class; and the size of its class."""
    shuffled = rows[torch.randperm(len(rows), generator=stream("cpu", "own data"))]
    by_class = shuffled[labels[shuffled].argsort(stable=True)]
    classes = labels[by_class]
    counts = classes.bincount()
    rank = torch.arange(len(rows)) - (counts.cumsum(0) - counts)[classes]
    return by_class, rank.double(), counts[classes]
