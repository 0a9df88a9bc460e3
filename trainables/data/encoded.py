"""Images in files: only those that a study takes are decoded, in parallel, and once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice
from math import prod
from pathlib import Path
from typing import IO, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from trainables.data.source import cached
from trainables.data.splits import Shape, Split
from trainables.errors import BadInput

MOST_BYTES = 8 * 2**30
"""Of one decoded split. Every worker holds all three."""
AT_ONCE = 64
"""Encoded images in memory."""
Result = TypeVar("Result")


class ImageFile(NamedTuple):
    name: str
    content: Path | IO[bytes]


class Shelf(Protocol):
    """Where encoded images lie."""

    def take(self, rows: list[int]) -> Iterable[ImageFile]:
        """`rows` ascend."""

    def files(self, rows: list[int]) -> Sequence[Path]:
        """Those whose change would change these images."""


@dataclass(frozen=True)
class Files:
    paths: Sequence[Path]

    def take(self, rows: list[int]) -> list[ImageFile]:
        return [ImageFile(str(path), path) for path in self.files(rows)]

    def files(self, rows: list[int]) -> list[Path]:
        return [self.paths[row] for row in rows]


@dataclass(frozen=True)
class Encoded:
    """A pool of the shelf's images at `rows`. `labels` are in the shelf's order."""

    shelf: Shelf
    labels: dict[str, Tensor]
    rows: Tensor
    shape: Shape
    crop: int = 0
    """The side of the central square to keep; 0 keeps as much as `shape` allows."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, taken: slice | Tensor) -> Split:
        rows = self.rows[taken].tolist()
        if (size := len(rows) * prod(self.shape)) > MOST_BYTES:
            raise BadInput(
                f"{len(rows):,} images of shape {self.shape} need {size / 2**30:.1f} GiB and a split may have "
                f"{MOST_BYTES / 2**30:g}; lower train_size to {MOST_BYTES // prod(self.shape)}"
            )

        def decode() -> dict[str, Tensor]:
            images, order = np.empty((len(rows), *self.shape), np.uint8), np.argsort(rows)
            for place, pixels in zip(order, read_each(self._pixels, self.shelf.take(sorted(rows))), strict=True):
                images[place] = pixels
            return {"images": torch.from_numpy(images)}

        images = cached(f"decoded-{fingerprint(self.shelf, rows, self.shape, self.crop)}", decode)["images"]
        return Split(images, {task: labels[rows] for task, labels in self.labels.items()})

    def _pixels(self, image: Image.Image) -> np.ndarray:
        channels, height, width = self.shape
        if not self.crop:  # A JPEG decodes several times faster at a fraction of its size.
            image.draft(None, (2 * max(height, width),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            image = _in_eight_bits(image)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("L" if channels == 1 else "RGB")
        if self.crop:
            left, top = ((side - self.crop) // 2 for side in image.size)
            image = image.crop((left, top, left + self.crop, top + self.crop))
        if image.size != (width, height):
            image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip 16 bits to white, and round fractions to black."""
    pixels, white = np.asarray(image), 1 if image.mode == "F" else 2**16 - 1
    if not 0 <= pixels.min() <= pixels.max() <= white:
        raise ValueError(f"its pixels lie in {pixels.min():g}..{pixels.max():g}, outside 0..{white}")
    return Image.fromarray((pixels * (255 / white)).round().astype(np.uint8))


def read_each(read: Callable[[Image.Image], Result], files: Iterable[ImageFile]) -> Iterator[Result]:
    def read_one(file: ImageFile) -> Result:
        try:
            with Image.open(file.content) as image:
                return read(image)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
            raise BadInput(f"cannot read {file.name} ({cause}); repair or remove it") from error

    waiting = iter(files)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        while batch := list(islice(waiting, AT_ONCE)):
            yield from threads.map(read_one, batch)


def fingerprint(shelf: Shelf, rows: list[int], *settings: object) -> str:
    try:
        stamps = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in shelf.files(rows)]
    except OSError as error:
        raise BadInput(f"cannot read {error.filename} ({error.strerror})") from error
    return sha256(repr((stamps, rows, settings)).encode()).hexdigest()[:16]
