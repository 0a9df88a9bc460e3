"""A data set in memory."""

from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Self

import torch
from torch import Generator, Tensor

from trainables.data.color import paint, random_colors

Shape = tuple[int, ...]
"""Channels, height and width."""

CHUNK = 500
"""Images at a time when a whole split is scored."""


def as_float(images: Tensor) -> Tensor:
    return images.float().div_(255)


@dataclass(frozen=True)
class Split:
    images: Tensor
    """uint8, `[n, C, H, W]`."""
    labels: dict[str, Tensor]
    """Class numbers for each task."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | Tensor) -> "Split":
        # Copies, because pickling a view would send the whole set to every worker.
        return Split(self.images[rows].clone(), {task: labels[rows].clone() for task, labels in self.labels.items()})

    def to(self, device: torch.device) -> "Split":
        return Split(self.images.to(device), {task: labels.to(device) for task, labels in self.labels.items()})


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
    source_rows: Tensor | None = None
    """Where each training image is in the files that it came from, if it is not in their order."""
    class_names: list[str] | None = None
    """Of the first task, in a user's own data."""
    path: str | None = None
    """Of a user's own data."""

    @property
    def unlabelled(self) -> "Data":
        return self.pretraining or self

    @property
    def shape(self) -> Shape:
        return tuple(self.train.images.shape[1:])

    @property
    def sizes(self) -> dict[str, int]:
        return {"train_size": len(self.train), "val_size": len(self.val), "test_size": len(self.test)}

    def fingerprint(self) -> str:
        digest = sha256()
        for split in (self.train, self.val, self.test):
            for tensor in (split.images, *split.labels.values()):
                digest.update(tensor.contiguous().numpy().data)
        if self.pretraining:
            digest.update(self.pretraining.fingerprint().encode())
        return digest.hexdigest()[:16]

    def to(self, device: torch.device) -> Self:
        pretraining = self.pretraining and self.pretraining.to(device)
        train, val, test = (split.to(device) for split in (self.train, self.val, self.test))
        return replace(self, train=train, val=val, test=test, pretraining=pretraining)

    def training_images(self, rows: Tensor, generator: Generator) -> Tensor:
        images = self.train.images.index_select(0, rows)
        if self.recolor:
            images = paint(images.amax(1, keepdim=True), random_colors(len(rows), generator))
        return as_float(images)
