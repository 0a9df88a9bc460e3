"""From a name or a path, and the wanted sizes to a `Data`."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

import torch

from trainables.data import grey, photos
from trainables.data.color import N_COLORS, paint, random_colors
from trainables.data.copies import MOST_OVERLAP, is_too_much
from trainables.data.cutting import CUT, Wanted, choose
from trainables.data.own import load_own
from trainables.data.source import Source
from trainables.data.splits import Data, Split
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


def load_data(name: str, sizes: Mapping[str, int], required: Collection[str] = ()) -> Data:
    """Load a named set, or else a path. `sizes` are caps, but those named in `required` are met or refused."""
    data = _load(name, sizes, required)
    for split, overlap in data.overlap.items():
        if is_too_much(overlap, size := data.sizes[f"{split}_size"]):
            others = "training" if split == "val" else "training or validation"
            raise BadInput(
                f"{overlap:,} of the {size:,} {split} images of {data.name} are also among its {others} images, and "
                f"the limit is {MOST_OVERLAP:.0%}; take the copies out of {data.origins[split]}, or move it away to "
                "have the split cut from training"
            )
    return data


def load_for_pretraining(name: str, size: int) -> Data:
    """A set of which only the training images are used, so that its own splits may overlap."""
    return _load(name, {"train_size": size, "val_size": 1, "test_size": 1}, ())


def data_name(typed: str) -> str:
    """Return the name of a named set or of a path, which can be part of a study's. Nothing is read."""
    if (name := typed.strip().lower()) in SETS:
        return name
    path = Path(typed).expanduser().resolve()
    if not typed or not os.path.exists(path):  # noqa: PTH110  (Path.exists raises where a folder is unreadable)
        raise BadInput(f"there is no file or folder {path}") if "/" in typed else unknown("data", typed, SETS)
    name = re.sub(r"\W+", "-", path.stem if path.is_file() else path.name)[:40].strip("-")
    return f"own-{name}".strip("-") if name in ("", *SETS) else name


def _load(typed: str, sizes: Mapping[str, int], required: Collection[str]) -> Data:
    wanted = Wanted(data_name(typed), sizes, required)
    if wanted.name in SETS:
        return _load_named(wanted)
    return load_own(Path(typed).expanduser().resolve(), wanted)


def _load_named(wanted: Wanted) -> Data:
    source = SETS[wanted.name]()
    val_rows = None if source.val is None else torch.arange(len(source.val))
    choices = choose(wanted, torch.arange(len(source.train)), val_rows, torch.arange(len(source.test)))
    pools = {"train": source.train, "val": source.val or source.train, "test": source.test}
    splits = {part: pool[choices[part].taken] for part, pool in pools.items()}

    classes = dict(source.classes)
    colored = wanted.name.startswith("color-")
    if colored:
        splits = {part: _with_fixed_colors(split, part) for part, split in splits.items()}
        classes["color"] = N_COLORS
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
