"""A user's own images, from folders or Parquet, as a `Source`."""

import re
from dataclasses import replace
from pathlib import Path
from statistics import median_low

import torch
from PIL import Image, ImageOps
from torch import Tensor

from trainables.data.encoded import Encoded, fingerprint, read_each
from trainables.data.folders import list_folders, visible_files
from trainables.data.listing import Listing
from trainables.data.source import TASK, Source, cached
from trainables.data.splits import Shape
from trainables.errors import BadInput
from trainables.randomness import stream

FEWEST_IMAGES = 10
INSPECTED = 500
LARGEST_KEPT, LARGEST_MADE = 96, 64
"""Sides: images of one size up to the first are kept as they are; others become squares of at most the second."""


def own_source(path: Path) -> Source:
    listings = _list(path)
    if len(listings["train"].labels if "train" in listings else []) < FEWEST_IMAGES:
        raise BadInput(f"{path} needs at least {FEWEST_IMAGES} training images, in class folders or labelled Parquet")
    names = sorted(set(map(str, listings["train"].labels)), key=_numbers_by_value)
    if len(names) < 2:
        raise BadInput(f"the training images of {path} all have the class {names[0]}; a probe needs two or more")
    numbers, pools = {name: number for number, name in enumerate(names)}, {}
    for split, listing in listings.items():
        if strangers := set(map(str, listing.labels)) - numbers.keys():
            raise BadInput(f"the {split} split of {path} has the class {min(strangers)!r}, which training lacks")
        labels = torch.tensor([numbers[str(label)] for label in listing.labels])
        pools[split] = Encoded(listing.shelf, {TASK: labels}, _stratified(labels), ())
    shape = _common_shape(pools["train"])
    pools = {split: replace(pool, shape=shape) for split, pool in pools.items()}

    train, val, test = pools["train"], pools.get("val"), pools.get("test")
    if test is None and val is not None:
        val, test = None, val
    if test is None:
        kept = len(train) - len(train) // 5
        train, test = replace(train, rows=train.rows[:kept]), replace(train, rows=train.rows[kept:])
    return Source(train, test, val, {TASK: len(names)}, class_names=names, train_rows=train.rows)


def _list(path: Path) -> dict[str, Listing]:
    tables = [path]
    if path.is_dir():
        files = list(visible_files(path))
        tables, listings = [file for file in files if file.suffix.lower() == ".parquet"], list_folders(path, files)
        if not tables or sum(len(listing.labels) for listing in listings.values()) >= FEWEST_IMAGES:
            return listings
    from trainables.data.parquet import list_parquet

    return list_parquet(path, tables)


def _numbers_by_value(name: str) -> tuple[bool, int, str]:
    return (False, int(name), name) if re.fullmatch(r"-?[0-9]{1,18}", name) else (True, 0, name)


def _stratified(labels: Tensor) -> Tensor:
    """A fixed random order in which every stretch has the classes in proportion: files are often sorted by class."""
    shuffled = torch.randperm(len(labels), generator=stream("cpu", "own data"))
    by_class = shuffled[labels[shuffled].argsort(stable=True)]
    counts, classes = labels.bincount(), labels[by_class]
    rank = torch.arange(len(labels)) - (counts.cumsum(0) - counts)[classes]
    return by_class[(rank.double() / counts[classes]).argsort(stable=True)]


def _common_shape(pool: Encoded) -> Shape:
    rows = sorted(pool.rows[:INSPECTED].tolist())

    def inspect(image: Image.Image) -> tuple[bool, int, int]:
        grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
        # Turning an image decodes it, and a large one becomes a square either way.
        return grey, *(image if max(image.size) > LARGEST_KEPT else ImageOps.exif_transpose(image)).size

    def decide() -> dict[str, Tensor]:
        found = list(read_each(inspect, pool.shelf.take(rows)))
        sizes = [(height, width) for _, width, height in found]
        kept = len(set(sizes)) == 1 and max(sizes[0]) <= LARGEST_KEPT
        size = sizes[0] if kept else [min(median_low(map(min, sizes)), LARGEST_MADE)] * 2
        return {"shape": torch.tensor([1 if all(grey for grey, *_ in found) else 3, *size])}

    return tuple(cached(f"shape-{fingerprint(pool.shelf, rows)}", decide)["shape"].tolist())
