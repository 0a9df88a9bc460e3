"""Finding the image that a cell of a table names, however the cell spells its path."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from trainables.data.folders import IMAGE_SUFFIXES
from trainables.data.walking import composed


class ImageNames:
    def __init__(self, root: Path, images: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[tuple[list[str], Path]]] = defaultdict(list)
        above = len(root.parent.parts)
        for image in images:
            parts = [composed(part) for part in image.parts[above:]]
            self._by_stem[_key(parts[-1])].append((parts, image))

    def find(self, cell: str) -> list[Path]:
        """Return the images that agree with the most of the cell: its folders, and then its name's spelling."""
        *folders, name = composed(cell).replace("\\", "/").split("/")

        def agreement(parts: list[str]) -> tuple[int, bool, bool]:
            pairs = zip(reversed(folders), reversed(parts[:-1]), strict=False)
            alike_folders = list(takewhile(lambda pair: pair[0].casefold() == pair[1].casefold(), pairs))
            spellings = [parts[-1], _stem(parts[-1])]
            is_alike = name.casefold() in [spelling.casefold() for spelling in spellings]
            return len(alike_folders), is_alike, name in spellings

        found = [(agreement(parts), image) for parts, image in self._by_stem.get(_key(name), [])]
        best = max((score for score, _ in found), default=None)
        return [image for score, image in found if score == best]


def has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if has_image_suffix(name) else name


def _key(name: str) -> str:
    """A spreadsheet turns 007 into 7 or 7.0."""
    stem = _stem(name).casefold()
    number = re.fullmatch(r"0*([0-9]+)([.,]0+)?", stem)
    return number[1] if number else stem
