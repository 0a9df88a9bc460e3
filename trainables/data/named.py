"""From a name or a path, and the wanted sizes to a `Data`."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path

import torch

from trainables.data import grey, photos
from trainables.data.color import N_COLORS, paint, random_colors
from trainables.data.own import own_source
from trainables.data.source import Pool, Source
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
    name, source, path = _find(name)

    def fit(key: str, available: int) -> int:
        if key in required and sizes[key] > available:
            raise BadInput(f"{key}={sizes[key]} is more than {name} has left; the nearest valid value is {available}")
        return min(sizes[key], available)

    total = len(source.train)
    if source.val is not None:
        train_size = fit("train_size", total)
        val = source.val[: fit("val_size", len(source.val))]
    else:
        # The splits share one pool. A required size is served first, and a mere cap leaves training most of it.
        if "val_size" in required:
            val_size = fit("val_size", total - 2)
        else:
            val_size = fit("val_size", max(1, total - sizes["train_size"] if "train_size" in required else total // 5))
        train_size = fit("train_size", total - val_size)
        val = _sample(source.train, val_size, total - max(val_size, min(total // 5, total - train_size)))
    test_size = fit("test_size", len(source.test))
    # A source with its own validation split has ordered its images so that any first part is balanced.
    test = source.test[:test_size] if source.val is not None else _sample(source.test, test_size)
    splits = {"train": source.train[:train_size], "val": val, "test": test}

    classes = dict(source.classes)
    colored = name.startswith("color-") and not path
    if colored:
        splits = {part: _with_fixed_colors(split, part) for part, split in splits.items()}
        classes["color"] = N_COLORS
    return Data(
        name,
        splits["train"],
        splits["val"],
        splits["test"],
        classes,
        recolor=colored,
        mirrors=source.mirrors,
        source_rows=None if source.train_rows is None else source.train_rows[:train_size].clone(),
        class_names=source.class_names,
        path=path,
    )


def _find(typed: str) -> tuple[str, Source, str | None]:
    """The set's name, which can be part of a study's; its images; and the path of a user's own."""
    if (name := typed.strip().lower()) in SETS:
        return name, SETS[name](), None
    path = Path(typed).expanduser().resolve()
    if not typed or not os.path.exists(path):  # noqa: PTH110  (Path.exists raises where a folder is unreadable)
        raise BadInput(f"there is no file or folder {path}") if "/" in typed else unknown("data", typed, SETS)
    name = re.sub(r"\W+", "-", path.stem if path.is_file() else path.name)[:40].strip("-")
    return f"own-{name}".strip("-") if name in ("", *SETS) else name, own_source(path), str(path)


def _sample(pool: Pool, size: int, first: int = 0) -> Split:
    """A fixed random choice, since neighbours are alike: MNIST's last 500 are far easier than its test set."""
    order = torch.randperm(len(pool) - first, generator=stream("cpu", "held out"))
    return pool[first + order[:size].sort().values]


def _with_fixed_colors(split: Split, part: str) -> Split:
    colors = random_colors(len(split), stream("cpu", "colors", part))
    return Split(paint(split.images, colors), split.labels | {"color": colors})
