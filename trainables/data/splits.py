"""A data set, in memory or mapped from the cache."""

from dataclasses import dataclass, field, replace
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch
from torch import Generator, Tensor

from trainables.data.color import paint, random_colors
from trainables.randomness import stream

if TYPE_CHECKING:
    from trainables.data_description import Borrowed

Shape = tuple[int, ...]
"""Channels, height and width."""

CHUNK = 500
"""Images at a time when a whole split is scored, if each has at most `SMALL_IMAGE` values."""
SMALL_IMAGE, LARGE_CHUNK_VALUES = 3 * 96 * 96, 2**22


GPU_SHARE = 1 / 8
"""One split's images may take this share of free memory. Their logits take four times as much again."""


def chunk_size(shape: Shape) -> int:
    return CHUNK if prod(shape) <= SMALL_IMAGE else LARGE_CHUNK_VALUES // prod(shape)


def fetch(table: Tensor, rows: slice | Tensor, device: torch.device) -> Tensor:
    if isinstance(rows, slice):
        return table[rows].to(device)
    if table.device == device:
        return table.index_select(0, rows)
    # Through pinned memory, so that the copy overlaps the GPU's work.
    staged = torch.empty(len(rows), *table.shape[1:], dtype=table.dtype, pin_memory=True)
    return torch.index_select(table, 0, rows.cpu(), out=staged).to(device, non_blocking=True)


def as_float(images: Tensor) -> Tensor:
    return images.float().div_(255)


@dataclass(frozen=True)
class Split:
    images: Tensor
    """uint8, `[n, C, H, W]`."""
    labels: dict[str, Tensor]
    """Class numbers for each task."""
    file: Path | None = None
    """The file that `images` are mapped from, read-only."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | Tensor) -> "Split":
        # Copies, because pickling a view would send the whole set to every worker.
        return Split(self.images[rows].clone(), {task: labels[rows].clone() for task, labels in self.labels.items()})

    @property
    def first_labels(self) -> Tensor:
        """The `[n]` labels of the task that a study ranks by."""
        return next(iter(self.labels.values()))

    @property
    def commonest_share(self) -> float:
        """The accuracy of always naming the commonest class."""
        return self.first_labels.bincount().max().item() / len(self)

    def spread(self, n: int) -> "Split":
        """At most `n` images, in a fixed random order. Asking for more keeps the earlier ones."""
        return self[torch.randperm(len(self), generator=stream("cpu", "spread"))[:n]]

    def chunks(self) -> list[slice]:
        """Return slices that cover it, each small enough to go through a network at once."""
        size = chunk_size(self.images.shape[1:])
        return [slice(first, first + size) for first in range(0, len(self), size)]

    def fingerprint(self) -> str:
        return _digest([self])

    def to(self, device: torch.device) -> "Split":
        """Images that would crowd a GPU stay in host memory, and `fetch` brings them a batch at a time."""
        crowding = (
            torch.device(device).type == "cuda" and self.images.nbytes > GPU_SHARE * torch.cuda.mem_get_info(device)[0]
        )
        labels = {task: labels.to(device) for task, labels in self.labels.items()}
        return Split(self.images if crowding else self.images.to(device), labels)

    def floats(self, rows: slice | Tensor) -> Tensor:
        """These images in 0..1, on the labels' device."""
        return as_float(fetch(self.images, rows, self.first_labels.device))


@dataclass(frozen=True, eq=False)  # hashed by identity, so that what is derived from it can be cached
class Data:
    name: str
    train: Split
    val: Split
    test: Split
    classes: dict[str, int]
    """The number of classes in each task. The first task is the one that a study ranks by."""
    recolor: bool = False
    """Whether training images get new colours in every batch."""
    mirrors: bool | None = None
    """Whether an image's mirror image is of its class; None where that is not known."""
    pretraining: "Data | None" = None
    """Another set for contrastive methods to pretrain on."""
    pseudo_labels: Tensor | None = None
    """`[n, heads]`, for the training images of `unlabelled`."""
    borrowed: "Borrowed | None" = None
    """The method of the checkpoint `init`, for one that builds on its encoder."""
    source_rows: Tensor | None = None
    """Where each training image is in the files that it came from, if it is not in their order."""
    class_names: list[str] | None = None
    """The names of the first task's classes, in a user's own data."""
    path: str | None = None
    """Where a user's own data lies."""
    official_names: list[str] | None = None
    """The first task's classes in a named set. They are only shown, and no model is matched by them."""
    origins: dict[str, str] = field(default_factory=dict)
    """Where each split's images come from, in words."""
    left_out: list[str] = field(default_factory=list)
    """What a user's files hold that is in no split, in words."""
    overlap: dict[str, int] = field(default_factory=dict)
    """How many of a user's validation and test images are also in an earlier split."""

    @property
    def unlabelled(self) -> "Data":
        return self.pretraining or self

    @property
    def device(self) -> torch.device:
        return self.train.first_labels.device

    @property
    def shape(self) -> Shape:
        return tuple(self.train.images.shape[1:])

    @property
    def sizes(self) -> dict[str, int]:
        return {"train_size": len(self.train), "val_size": len(self.val), "test_size": len(self.test)}

    @property
    def class_sizes(self) -> dict[str, list[int]]:
        """By the name of each of the first task's classes: its training, validation and test images."""
        n = next(iter(self.classes.values()))
        counts = torch.stack(
            [split.first_labels.bincount(minlength=n) for split in (self.train, self.val, self.test)], 1
        )
        return dict(zip(self.class_names or self.official_names or map(str, range(n)), counts.tolist(), strict=True))

    def fingerprint(self) -> str:
        return _digest([self.train, self.val, self.test, *([self.pretraining.train] if self.pretraining else [])])

    def to(self, device: torch.device) -> Self:
        pretraining = self.pretraining and self.pretraining.to(device)
        train, val, test = (split.to(device) for split in (self.train, self.val, self.test))
        return replace(self, train=train, val=val, test=test, pretraining=pretraining)

    def training_images(self, rows: Tensor, generator: Generator) -> Tensor:
        images = fetch(self.train.images, rows, self.device)
        if self.recolor:
            images = paint(images.amax(1, keepdim=True), random_colors(len(rows), generator))
        return as_float(images)


def _digest(splits: list[Split]) -> str:
    digest = sha256()
    for split in splits:
        for tensor in (split.images, *split.labels.values()):
            digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()[:16]
