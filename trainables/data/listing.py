"""What is known of a user's images before any is decoded."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from trainables.data.encoded import Shelf

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Listing(NamedTuple):
    shelf: Shelf
    labels: Sequence[int | str]


def split_named(name: str) -> str | None:
    """The split that a word of a file's name stands for, as in `train-00000-of-00002.parquet`."""
    return next((SPLIT_NAMES[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_NAMES), None)
