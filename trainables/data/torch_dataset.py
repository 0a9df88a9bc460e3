"""A torch `Dataset` of images and labels, or one for each split."""

import math
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from trainables.data.arrays import channels_last, in_bytes, white_of
from trainables.data.encoded import ImageFile
from trainables.data.labels import LABEL_COLUMNS, Label, as_label, classes_of, distinct, is_signed
from trainables.data.listing import Contents, Listing
from trainables.data.split_names import SPLIT_WORDS, UNLABELLED_WORDS
from trainables.errors import BadInput, unknown

IMAGE_KEYS = ("image", "img", "x", "pixel_values")
READ_TWICE = 20


class Items:
    """Creating one reads every item, since nothing else tells a `Dataset`'s labels, or that it has changed."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.name = dataset, class_name(dataset)
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise BadInput(f"the data {self.name} is no name, path or Dataset with __len__ and __getitem__")
        digest, low, high, dtype = sha256(), math.inf, -math.inf, np.dtype(np.uint8)
        self.labels: list[Label] = []
        for row in range(len(dataset)):
            image, label = self._item(row)
            if row < READ_TWICE and not np.array_equal(image, self._item(row)[0], equal_nan=True):
                raise BadInput(
                    f"{self.name} gives another image each time item {row} is read; "
                    "take the random transforms out of it, and augment in your method's batch"
                )
            digest.update(repr(image.shape).encode() + image.tobytes())
            low, high, dtype = np.minimum(low, image.min()), np.maximum(high, image.max()), image.dtype
            self.labels.append(label)
        self.identity, self.white = digest.hexdigest(), white_of(low, high, dtype, self.name)

    def take(self, rows: list[int]) -> Iterator[ImageFile]:
        for row in rows:
            name = f"item {row} of {self.name}"
            yield ImageFile(name, in_bytes(self._item(row)[0], self.white, name))

    def files(self, rows: list[int]) -> list[Path]:
        return []

    def _item(self, row: int) -> tuple[np.ndarray, Label]:
        name = f"item {row} of {self.name}"
        try:
            item = self.dataset[row]
        except Exception as error:
            raise BadInput(f"cannot read {name} ({type(error).__name__}: {error})") from error
        if isinstance(item, Mapping):
            image, label = (_first_of(item, keys) for keys in (IMAGE_KEYS, (*LABEL_COLUMNS, "y")))
        elif isinstance(item, tuple | list):
            image, label = [*item, None, None][:2]
        else:
            image, label = item, None
        if isinstance(label, Tensor | np.ndarray | np.generic):
            label = label.squeeze().tolist()
        return _as_array(image, name), as_label(label, name)


def list_datasets(given: Any) -> Contents:
    splits = SPLIT_WORDS | dict.fromkeys(UNLABELLED_WORDS, "unlabelled")
    by_name = given if isinstance(given, Mapping) else {"train": given}
    if strangers := [name for name in by_name if name not in splits]:
        raise unknown("split", str(strangers[0]), ["train", "val", "test", "unlabelled"])
    read = {splits[name]: Items(dataset) for name, dataset in by_name.items()}
    signed = is_signed(label for items in read.values() for label in items.labels)
    contents = Contents(class_order=_class_names(by_name.get("train")))
    for split, items in read.items():
        names = _class_names(items.dataset) or contents.class_order
        listing = Listing(items, classes_of(items.labels, names, signed, items.name), items.name)
        if split == "unlabelled":
            contents.unlabelled.append(listing)
        else:
            contents.splits[split] = listing
    return contents


def class_name(given: Any) -> str:
    """Return the name of the training set's class, or for a `Subset`, of what it is taken from."""
    dataset = given.get("train", given) if isinstance(given, Mapping) else given
    return class_name(dataset.dataset) if hasattr(dataset, "indices") else type(dataset).__name__


def _class_names(dataset: Any) -> list[str]:
    """torchvision's sets name their classes, unless a transform has since changed what the labels mean."""
    if hasattr(dataset, "indices"):
        return _class_names(dataset.dataset)
    names = getattr(dataset, "classes", None)
    if getattr(dataset, "target_transform", None) or not isinstance(names, list | tuple):
        return []
    return distinct(list(map(str, names)))


def _first_of(item: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((item[key] for key in keys if key in item), None)


def _as_array(image: object, name: str) -> np.ndarray:
    if isinstance(image, Tensor):
        return channels_last(image.numpy(force=True), name, channels_first=True)
    if isinstance(image, Image.Image):
        if image.mode != "L" and not image.mode.startswith(("I", "F")):
            image = image.convert("RGBA" if image.has_transparency_data else "L" if image.mode == "1" else "RGB")
        return channels_last(np.asarray(image), name)
    if isinstance(image, np.ndarray):
        return channels_last(image, name)
    raise BadInput(f"{name} holds a {type(image).__name__}; give (image, label), with a tensor, array or PIL image")
