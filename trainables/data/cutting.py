"""Which images of a set's pools go into a study's splits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from trainables.errors import BadInput
from trainables.randomness import stream

CUT = "cut from training"


@dataclass(frozen=True)
class Wanted:
    """`sizes` are caps, but those named in `required` are met or refused."""

    name: str
    sizes: Mapping[str, int]
    required: Collection[str]
    side: int = 0
    """The side of the square to resize images to; 0 leaves that to the data."""

    def fit(self, key: str, available: int) -> int:
        if key in self.required and self.sizes[key] > available:
            raise BadInput(
                f"{key}={self.sizes[key]} is more than {self.name} has left; the nearest valid value is {available}"
            )
        return min(self.sizes[key], available)

    def share(self, total: int) -> tuple[int, int]:
        """The sizes of training and validation from one pool.

        A required size is served first, and a mere cap leaves training most of the pool.
        """
        if "val_size" in self.required:
            room = total - 2
        elif "train_size" in self.required:
            room = max(1, total - self.sizes["train_size"])
        else:
            room = max(1, total // 5)
        val_size = self.fit("val_size", room)
        return self.fit("train_size", total - val_size), val_size


class Choice(NamedTuple):
    """The rows that a split takes, and all those that it was drawn from."""

    taken: Tensor
    among: Tensor


def choose(wanted: Wanted, train: Tensor, val: Tensor | None, test: Tensor) -> dict[str, Choice]:
    """Choose among each pool's rows. Without `val`, validation images come off the end of `train`."""
    if val is not None:
        # A source with its own validation split has ordered its images so that any first part is balanced.
        pools = {"train": train, "val": val, "test": test}
        return {split: _first(rows, wanted.fit(f"{split}_size", len(rows))) for split, rows in pools.items()}
    train_size, val_size = wanted.share(len(train))
    held_out = max(val_size, min(len(train) // 5, len(train) - train_size))
    return {
        "train": _first(train, train_size),
        "val": _sample(train[len(train) - held_out :], val_size),
        "test": _sample(test, wanted.fit("test_size", len(test))),
    }


def _first(rows: Tensor, size: int) -> Choice:
    return Choice(rows[:size], rows[:size])


def _sample(rows: Tensor, size: int) -> Choice:
    """A fixed random choice, since neighbours are alike: MNIST's last 500 are far easier than its test set."""
    order = torch.randperm(len(rows), generator=stream("cpu", "held out"))
    return Choice(rows[order[:size].sort().values], rows)
