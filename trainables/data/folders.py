"""A folder of class folders, with or without folders for the splits above them."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from trainables.data.encoded import Files
from trainables.data.listing import SPLIT_NAMES, Listing
from trainables.errors import BadInput

IMAGE_SUFFIXES = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Listed so that they are refused by name if Pillow cannot decode them, and not skipped as stray files.
IMAGE_SUFFIXES |= {".avif", ".heic", ".heif"}


def visible_files(root: Path) -> Iterator[Path]:
    """In one order on every system, without what archivers and file managers leave behind."""

    def refuse(error: OSError) -> None:
        raise BadInput(f"cannot read {error.filename} ({error.strerror})") from error

    for folder, inner, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder).resolve()  # a link to a folder above would list its images again, in other splits too
        inner[:] = sorted(
            (n for n in inner if _visible(n) and not here.is_relative_to(Path(folder, n).resolve())), key=_composed
        )
        yield from (Path(folder, name) for name in sorted(filter(_visible, files), key=_composed))


def list_folders(root: Path, files: list[Path]) -> dict[str, Listing]:
    """By split. An image's class is the first folder below its split's, so a class folder may hold more folders."""
    depth = len(root.parts)
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES and len(file.parts) > depth + 1]
    tops = {image.parts[depth] for image in images}
    if len(tops) == 1 and any(len(image.parts) > depth + 2 for image in images):  # as an archive unpacks
        return list_folders(root / tops.pop(), images)
    splits = {top: SPLIT_NAMES.get(top.lower()) for top in sorted(tops)}
    if not any(splits[image.parts[depth]] and len(image.parts) > depth + 2 for image in images):
        return {"train": _listing(images, depth)}  # here `train` or `test` is a class like any other
    if strangers := [top for top, split in splits.items() if not split]:
        raise BadInput(f"{root / strangers[0]} lies beside folders for splits but names none; move or remove it")
    by_split: dict[str, list[Path]] = {}
    for image in images:
        if len(image.parts) > depth + 2:  # an image outside every class folder has no label
            by_split.setdefault(str(splits[image.parts[depth]]), []).append(image)
    return {split: _listing(members, depth + 1) for split, members in by_split.items()}


def _listing(images: list[Path], depth: int) -> Listing:
    return Listing(Files(images), [_composed(image.parts[depth]) for image in images])


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _composed(name: str) -> str:
    """macOS stores é as two characters."""
    return unicodedata.normalize("NFC", name)
