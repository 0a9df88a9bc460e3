"""Images in files: only those that a study takes are decoded, in parallel, and once."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from itertools import batched, islice
from math import ceil
from pathlib import Path
from typing import IO, NamedTuple, Protocol

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from trainables.data.bit_depth import deep_peak, fill_only_low_bits, in_eight_bits
from trainables.data.image_cache import cached_split
from trainables.data.splits import Shape, Split
from trainables.errors import BadInput

AT_ONCE = 64
"""Encoded images in memory."""
MOST_PIXELS = 90_000_000
"""Of one image as it is decoded, which takes up to 16 bytes for each."""
DECODER_VERSION = 2
"""Part of every cache's name. Raise it when the same files come to be read differently."""
HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc")

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MOST_PIXELS refuses them in one line


class Unusable(Exception):
    """An image is sound, but cannot be used. The message follows its name."""


class ImageFile(NamedTuple):
    name: str
    content: Path | IO[bytes] | np.ndarray
    """An array is `[H, W, C]`, of uint8."""


class ImageReader(Protocol):
    """Where encoded images lie."""

    @property
    def identity(self) -> str:
        """What tells these images from others that have the same `files`."""

    def take(self, rows: list[int]) -> Iterable[ImageFile]:
        """`rows` ascend."""

    def files(self, rows: list[int]) -> Sequence[Path]:
        """Those whose change would change these images."""


@dataclass(frozen=True)
class Files:
    paths: Sequence[Path]
    identity: str = ""

    def take(self, rows: list[int]) -> list[ImageFile]:
        return [ImageFile(str(path), path) for path in self.files(rows)]

    def files(self, rows: list[int]) -> list[Path]:
        return [self.paths[row] for row in rows]


@dataclass(frozen=True)
class Encoded:
    """A pool of the reader's images at `rows`. `labels` are in the reader's order."""

    reader: ImageReader
    labels: dict[str, Tensor]
    rows: Tensor
    shape: Shape
    crop: int = 0
    """The side of the central square to keep; 0 keeps as much as `shape` allows."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, taken: slice | Tensor) -> Split:
        return self.at(self.rows[taken].tolist())

    def at(self, rows: list[int], known: Iterable[np.ndarray] | None = None) -> Split:
        """Return the images at these rows of the reader. `known` has them in order, if they are decoded already."""

        def decode() -> Iterator[tuple[int, np.ndarray]]:
            peaks, files = {}, self.reader.take(sorted(rows))
            for place, (image, peak) in zip(np.argsort(rows), in_threads(self._decoded, files), strict=True):
                yield int(place), image
                if peak is not None:
                    peaks[rows[place]] = peak
            self._refuse_unfilled_bits(peaks)

        key = fingerprint(self.reader, rows, self.shape, self.crop)
        labels = {task: labels[rows] for task, labels in self.labels.items()}
        return cached_split(key, self.shape, labels, decode if known is None else lambda: enumerate(known))

    def _decoded(self, file: ImageFile) -> tuple[np.ndarray, int | None]:
        if isinstance(file.content, np.ndarray) and (image := file.content.transpose(2, 0, 1)).shape == self.shape:
            return image, None
        return read_image(self._pixels, file)

    def _refuse_unfilled_bits(self, peaks: dict[int, int]) -> None:
        """The file does not say how many bits its camera filled, and a wrong guess would change what eps means."""
        if fill_only_low_bits(peaks.values()):
            brightest = max(peaks.values())
            example = next(iter(self.reader.take([min(peaks)]))).name
            raise BadInput(
                f"{example} and the 16- or 32-bit images like it use only {brightest.bit_length()} bits "
                f"(0..{brightest:,} of 0..65,535), so they would be nearly black; "
                "scale them to the full 16-bit range, or save them with 8 bits"
            )

    def _pixels(self, image: Image.Image) -> tuple[np.ndarray, int | None]:
        """The image in the pool's shape and, if its file has over 8 bits, its brightest value there."""
        channels, height, width = self.shape
        if not self.crop:  # A JPEG decodes several times faster at a fraction of its size.
            image.draft(None, (2 * max(height, width),) * 2)
        if image.width * image.height > MOST_PIXELS:
            raise Unusable(f"has {image.width:,}×{image.height:,} pixels, too many to decode; shrink or remove it")
        peak = deep_peak(image)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            image = in_eight_bits(image)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("L" if channels == 1 else "RGB")
        if self.crop:
            left, top = ((side - self.crop) // 2 for side in image.size)
            image = image.crop((left, top, left + self.crop, top + self.crop))
        if image.size != (width, height):
            image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1), peak


def read_image[Result](read: Callable[[Image.Image], Result], file: ImageFile) -> Result:
    try:
        if isinstance(file.content, np.ndarray):
            return read(Image.fromarray(file.content[..., 0] if file.content.shape[2] == 1 else file.content))
        # Given a path, Pillow maps an uncompressed TIFF into memory, and garbles one that lies on its side.
        with file.content.open("rb") if isinstance(file.content, Path) else file.content as content:
            if content.read(12)[4:] in HEIC_BRANDS:
                raise Unusable("is a HEIC photo, which cannot be decoded; convert such photos to JPEG or PNG")
            with Image.open(content) as image:
                return read(image)
    except Unusable as error:
        raise BadInput(f"{file.name} {error}") from error
    except MemoryError as error:
        raise BadInput(f"{file.name} is too large to decode in the memory left; shrink or remove it") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise BadInput(f"cannot read {file.name} ({cause}); repair or remove it") from error


def in_threads[Result](read: Callable[[ImageFile], Result], files: Iterable[ImageFile]) -> Iterator[Result]:
    """Each thread takes a share of a batch at once, since handing over a small image costs more than decoding it."""
    waiting, count = iter(files), torch.get_num_threads()
    with ThreadPoolExecutor(count) as threads:
        while batch := list(islice(waiting, AT_ONCE)):
            for results in threads.map(lambda share: list(map(read, share)), batched(batch, ceil(len(batch) / count))):
                yield from results


def fingerprint(reader: ImageReader, rows: list[int], *settings: object) -> str:
    try:
        stamps = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in reader.files(rows)]
    except OSError as error:
        raise BadInput(f"cannot read {error.filename} ({error.strerror})") from error
    return sha256(repr((DECODER_VERSION, reader.identity, stamps, rows, settings)).encode()).hexdigest()[:16]
