"""An `.npz` file: Keras's `x_train`, `y_train`, `x_test` and `y_test`, or `images` and `labels`."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from trainables.data.arrays import channels_last, in_bytes, white_of
from trainables.data.encoded import ImageFile
from trainables.data.labels import Label, as_label, classes_of, is_signed
from trainables.data.listing import Contents, Listing
from trainables.data.phrases import a_few
from trainables.data.split_names import SPLIT_WORDS, UNLABELLED_WORDS
from trainables.errors import BadInput

IMAGE_WORDS = {"x", "images", "image", "imgs", "data"}
LABEL_WORDS = {"y", "labels", "label", "targets", "target"}
INSPECTED_BYTES = 2**24


class Array:
    """One array's images, read in one pass, so that it may be larger than memory."""

    def __init__(self, path: Path, key: str) -> None:
        self.path, self.identity, self.name = path, key, f"{key} of {path}"
        with self._opened() as (content, (self.shape, self.is_fortran, self.dtype)):
            if self.dtype.kind not in "buif" or len(self.shape) not in (3, 4):
                raise BadInput(
                    f"{self.name} holds {self.dtype} of shape {self.shape}; "
                    "save images as numbers of shape [n, H, W], [n, H, W, C] or [n, C, H, W]"
                )
            values = np.frombuffer(content.read(INSPECTED_BYTES), self.dtype)
        self.white = white_of(values.min(initial=0), values.max(initial=0), self.dtype, self.name)

    def take(self, rows: list[int]) -> Iterator[ImageFile]:
        for row, image in zip(rows, self._images(rows), strict=True):
            name = f"row {row} of {self.name}"
            yield ImageFile(name, in_bytes(channels_last(image, name), self.white, name))

    def files(self, rows: list[int]) -> list[Path]:
        return [self.path]

    def _images(self, rows: list[int]) -> Iterator[np.ndarray]:
        if self.is_fortran:  # Each image is spread over the whole array.
            yield from _read(self.path, self.identity)[rows]
            return
        size = prod(self.shape[1:]) * self.dtype.itemsize
        with self._opened() as (content, _):
            start = content.tell()
            for row in rows:
                content.seek(start + row * size)
                yield np.frombuffer(content.read(size), self.dtype).reshape(self.shape[1:])

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], tuple[tuple[int, ...], bool, np.dtype]]]:
        with _refusing(self.path), zipfile.ZipFile(self.path) as archive, archive.open(f"{self.identity}.npy") as file:
            is_short = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
            yield file, read_header(file)


def list_npz(path: Path) -> Contents:
    with _refusing(path), zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    image_keys, label_keys = _by_split(keys, IMAGE_WORDS, path), _by_split(keys, LABEL_WORDS, path)
    if "train" not in image_keys:
        raise BadInput(f"{path} holds {a_few(keys, 6)}; it needs x_train and y_train, or images and labels")
    labels = {split: _labels(path, label_keys[split]) for split in image_keys if split in label_keys}
    signed = is_signed(label for of_split in labels.values() for label in of_split)

    contents = Contents()
    for split, key in image_keys.items():
        images = Array(path, key)
        own = labels.get(split, [None] * images.shape[0])
        if len(own) != images.shape[0]:
            raise BadInput(f"{path} has {images.shape[0]:,} images in {key} and {len(own):,} in {label_keys[split]}")
        listing = Listing(images, classes_of(own, [], signed, path), f"{key} of {path.name}")
        if split == "unlabelled":
            contents.unlabelled.append(listing)
        else:
            contents.splits[split] = listing
    if unused := sorted({*keys} - {*image_keys.values(), *label_keys.values()}):
        contents.left_out.append(f"{a_few(unused)} (not named as images or labels)")
    return contents


def _by_split(keys: list[str], kinds: set[str], path: Path) -> dict[str, str]:
    """Return the key of each split's images or labels, which may be `x_train`, `train_images` or `trainX`."""
    splits = SPLIT_WORDS | dict.fromkeys(UNLABELLED_WORDS, "unlabelled") | {"": "train"}
    found: dict[str, str] = {}
    for key in keys:
        letters = re.sub(r"[\W_]", "", key.lower())
        for word, split in splits.items():
            if any(letters in (kind + word, word + kind) for kind in kinds) and found.setdefault(split, key) != key:
                raise BadInput(f"{path} holds both {found[split]} and {key}; save it with one of them")
    return found


def _labels(path: Path, key: str) -> list[Label]:
    values = _read(path, key)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values = values.argmax(1)
    if values.ndim != 1:
        raise BadInput(f"{key} of {path} has the shape {values.shape}; it needs one label, or a one-hot row, per image")
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    return [as_label(value, f"row {row} of {key} in {path}") for row, value in enumerate(values.tolist())]


def _read(path: Path, key: str) -> np.ndarray:
    with _refusing(path), np.load(path) as arrays:
        return arrays[key]


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"cannot read {path} ({error}); write it with numpy.savez, from numbers or strings") from error
