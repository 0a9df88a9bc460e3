"""Decoded images on disk. Large splits are mapped and not read, so a machine's processes share one copy."""

import os
import shutil
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from hashlib import sha256
from math import prod
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from trainables.data.source import cached, data_folder
from trainables.data.splits import Data, Shape, Split
from trainables.errors import BadInput

MAPPED_BYTES = 2**25
"""A smaller split is kept in memory, and travels to workers with their other arguments."""
BLOCK_BYTES = 2**26

Placed = Iterable[tuple[int, np.ndarray]]
"""`[C, H, W]` images of uint8 in any order, each after its place in the split."""


def cached_split(key: str, shape: Shape, labels: dict[str, Tensor], decode: Callable[[], Placed]) -> Split:
    """`key` stands for all that decides the images. `decode` is called only if they are not in the cache."""
    whole = (len(next(iter(labels.values()))), *shape)
    if prod(whole) < MAPPED_BYTES:

        def gather() -> dict[str, Tensor]:
            images = np.empty(whole, np.uint8)
            for place, image in decode():
                images[place] = image
            return {"images": torch.from_numpy(images)}

        return Split(cached(f"decoded-{key}", gather)["images"], labels)

    def blocks() -> Iterable[tuple[int, bytes]]:
        return ((place * prod(shape), image.tobytes()) for place, image in decode())

    file = data_folder() / f"decoded-{key}.uint8"
    return Split(_mapped(file, whole, blocks), labels, file)


def joined(splits: list[Split]) -> Split:
    if len(splits) == 1:
        return splits[0]
    key = sha256(" ".join(split.fingerprint() for split in splits).encode()).hexdigest()[:16]
    labels = {task: torch.cat([split.labels[task] for split in splits]) for task in splits[0].labels}
    images = (image for split in splits for image in split.images.numpy())
    return cached_split(key, splits[0].images.shape[1:], labels, lambda: enumerate(images))


def without_mapped_images(data: Data) -> Data:
    """Return a copy that is small enough to send: mapped splits keep only their shape and their file's path."""
    return _with_each_file(data, lambda split, file: replace(split, images=split.images.to("meta")))


def with_mapped_images(data: Data, read: Callable[[Path, int, int], bytes]) -> Data:
    """Map those files on this machine. One that it lacks is first copied, once, by `read(file, offset, length)`."""

    def map_here(split: Split, theirs: Path) -> Split:
        def blocks() -> Iterable[tuple[int, bytes]]:
            return ((at, read(theirs, at, BLOCK_BYTES)) for at in range(0, split.images.numel(), BLOCK_BYTES))

        file = theirs if os.access(theirs, os.R_OK) else data_folder() / theirs.name
        return Split(_mapped(file, tuple(split.images.shape), blocks), split.labels, file)

    return _with_each_file(data, map_here)


def _with_each_file(data: Data, change: Callable[[Split, Path], Split]) -> Data:
    train, val, test = (change(part, part.file) if part.file else part for part in (data.train, data.val, data.test))
    pretraining = data.pretraining and _with_each_file(data.pretraining, change)
    return replace(data, train=train, val=val, test=test, pretraining=pretraining)


def _mapped(file: Path, shape: Shape, blocks: Callable[[], Iterable[tuple[int, bytes]]]) -> Tensor:
    """Map the file, after writing it from its blocks and their offsets if it is not there and whole."""

    def is_whole() -> bool:
        return file.is_file() and file.stat().st_size == prod(shape)

    try:
        if not is_whole():
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                if not is_whole():
                    _write(file, prod(shape), blocks())
        # A private mapping that could be written to would be refused where it is larger than memory.
        pixels = np.memmap(file, np.uint8, "r", shape=shape)
    except OSError as error:
        raise BadInput(f"cannot keep decoded images in {file.parent} ({error.strerror}); set STUDY_DATA") from error
    with warnings.catch_warnings(action="ignore"):  # torch warns that it is read-only
        return torch.from_numpy(pixels)


def _write(file: Path, size: int, blocks: Iterable[tuple[int, bytes]]) -> None:
    partial = file.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    if size > (free := shutil.disk_usage(file.parent).free):
        raise BadInput(
            f"the decoded images need {size / 1e9:.1f} GB in {file.parent}, which has {free / 1e9:.1f} GB free; "
            "lower image_size or train_size, or set STUDY_DATA to a larger disk"
        )
    try:
        with partial.open("wb") as content:
            for offset, block in blocks:
                content.seek(offset)
                content.write(block)
            content.flush()
            os.fsync(content.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
