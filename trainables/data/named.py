"""From a name, a path or a `Dataset`, and the wanted sizes to a `Data`."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch.utils.data import Dataset

from trainables.data import grey, photos
from trainables.data.color import N_COLORS, paint, random_colors
from trainables.data.copies import MOST_OVERLAP, is_too_much
from trainables.data.cutting import CUT, Wanted, choose
from trainables.data.encoded import Encoded
from trainables.data.image_cache import joined
from trainables.data.layouts import list_path
from trainables.data.listing import Contents
from trainables.data.own import load_own, load_own_for_scoring, load_unlabelled
from trainables.data.resizing import resized
from trainables.data.source import TASK, Source
from trainables.data.splits import Data, Shape, Split
from trainables.data.torch_dataset import class_name, list_datasets
from trainables.errors import BadInput, unknown
from trainables.randomness import stream

GREY_SETS: dict[str, Callable[[], Source]] = {
    "digits": grey.digits,
    "mnist": partial(grey.idx_files, "MNIST"),
    "fashion-mnist": partial(grey.idx_files, "FashionMNIST"),
}
SETS: dict[str, Callable[[], Source]] = {
    **GREY_SETS,
    **{f"color-{name}": source for name, source in GREY_SETS.items()},
    "cifar10": partial(photos.cifar, 10),
    "cifar100": partial(photos.cifar, 100),
    "stl10": photos.stl10,
    "celeba": photos.celeba,
}


type DataSource = str | Path | Dataset | Mapping[str, Dataset]


def load_data(source: DataSource, sizes: Mapping[str, int], required: Collection[str] = (), side: int = 0) -> Data:
    """`sizes` are caps, but those named in `required` are met or refused. A `side` makes the images such squares."""
    wanted = Wanted(data_name(source), sizes, required, side)
    data = _load_named(wanted) if wanted.name in SETS else load_own(*contents_of(source), wanted)
    for split, overlap in data.overlap.items():
        if is_too_much(overlap, size := data.sizes[f"{split}_size"]):
            others = "training" if split == "val" else "training or validation"
            raise BadInput(
                f"{overlap:,} of the {size:,} {split} images of {data.name} are also among its {others} images, and "
                f"the limit is {MOST_OVERLAP:.0%}; take the copies out of {data.origins[split]}, or move it away to "
                "have the split cut from training"
            )
    return data


def load_for_pretraining(source: str, size: int, shape: Shape) -> Data:
    """Return a set of which only training images count, resized to `shape` if that is square. It needs no labels."""
    sizes = {"train_size": size, "val_size": 1, "test_size": 1}
    wanted = Wanted(data_name(source), sizes, (), shape[1] if shape[1] == shape[2] else 0)
    if wanted.name in SETS:
        return _load_named(wanted)
    contents, path = contents_of(source, needs_labels=False)
    if any(label is not None for listing in contents.splits.values() for label in listing.labels):
        return load_own(contents, path, wanted)
    images = joined(load_unlabelled(contents, shape))
    return Data(wanted.name, images, images[:1], images[:1], {TASK: 1})


def with_its_unlabelled(data: Data, source: DataSource) -> Data:
    """Return a set to pretrain on: the training images of `data`, and those that have no label in its `source`."""
    unlabelled = [] if data.name in SETS else load_unlabelled(contents_of(source)[0], data.shape)
    if not unlabelled:
        raise BadInput(f"pretrain_data=all adds the unlabelled images of {data.name}, and it has none")
    return replace(data, name="all", train=joined([data.train, *unlabelled]), source_rows=None)


def load_for_scoring(source: DataSource, images: int, side: int) -> Data:
    """Return a set of which only the test images count, for a model that was trained elsewhere."""
    wanted = Wanted(data_name(source), {"train_size": 2, "val_size": 1, "test_size": images}, (), side)
    return _load_named(wanted) if wanted.name in SETS else load_own_for_scoring(*contents_of(source), wanted)


def data_name(source: DataSource) -> str:
    """Return the name of a named set, a path or a `Dataset`, which can be part of a study's. Nothing is read."""
    if not isinstance(source, str | Path):
        stem = class_name(source).lower()
    elif (typed := str(source)).strip().lower() in SETS:
        return typed.strip().lower()
    else:
        path = Path(typed).expanduser().resolve()
        if not typed or not os.path.exists(path):  # noqa: PTH110  (Path.exists raises where a folder is unreadable)
            raise BadInput(f"there is no file or folder {path}") if "/" in typed else unknown("data", typed, SETS)
        stem = path.stem if path.is_file() else path.name
    name = re.sub(r"\W+", "-", stem)[:40].strip("-")
    return f"own-{name}".strip("-") if name in ("", *SETS) else name


def contents_of(source: DataSource, needs_labels: bool = True) -> tuple[Contents, Path | str]:
    """Return what a user's own data holds, and its path or its name."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser().resolve()
        return list_path(path, needs_labels), path
    return list_datasets(source), class_name(source)


def _load_named(wanted: Wanted) -> Data:
    source = SETS[wanted.name]()
    val_rows = None if source.val is None else torch.arange(len(source.val))
    choices = choose(wanted, torch.arange(len(source.train)), val_rows, torch.arange(len(source.test)))
    pools = {"train": source.train, "val": source.val or source.train, "test": source.test}
    side = wanted.side or source.side
    for part, pool in pools.items():
        if side and isinstance(pool, Encoded):  # It is decoded at that size, and not enlarged from another.
            pools[part] = replace(pool, shape=(pool.shape[0], side, side))
    splits = {part: pool[choices[part].taken] for part, pool in pools.items()}

    classes = dict(source.classes)
    colored = wanted.name.startswith("color-")
    if colored:
        splits = {part: _with_fixed_colors(split, part) for part, split in splits.items()}
        classes["color"] = N_COLORS
    splits = {part: resized(split, side) for part, split in splits.items()}
    official = {"train": "the official training split", "val": CUT, "test": "the official test split"}
    return Data(
        wanted.name,
        splits["train"],
        splits["val"],
        splits["test"],
        classes,
        recolor=colored,
        mirrors=source.mirrors,
        official_names=source.class_names,
        origins=dict.fromkeys(splits, source.origin) if source.origin else official,
    )


def _with_fixed_colors(split: Split, part: str) -> Split:
    colors = random_colors(len(split), stream("cpu", "colors", part))
    return Split(paint(split.images, colors), split.labels | {"color": colors})
