"""What is known of a user's images before any is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trainables.data.encoded import ImageReader


class Listing(NamedTuple):
    """The images of one split."""

    reader: ImageReader
    labels: Sequence[str | None]
    """The name of each image's class, or None if it has no label."""
    origin: str
    """The folders or files, as the plan names them."""


@dataclass
class Contents:
    """All that a user's path holds."""

    splits: dict[str, Listing] = field(default_factory=dict)
    unlabelled: list[Listing] = field(default_factory=list)
    """Images that are named as having no labels, and are in no split."""
    left_out: list[str] = field(default_factory=list)
    class_order: list[str] = field(default_factory=list)
    """The classes as the files number them, if they do."""
