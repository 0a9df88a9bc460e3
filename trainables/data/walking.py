"""The files below a folder, with each real folder read once."""

import os
import unicodedata
from collections import deque
from pathlib import Path

from trainables.errors import BadInput

DEEPEST = 100

Tree = dict[tuple[str, ...], list[str]]
"""The names of each folder's files, by the parts of its path below the root."""


def walk(root: Path) -> tuple[Tree, list[str]]:
    """The tree, in one order on every system, and the links that were not followed.

    Links wait until the real folders have been read, so that an image keeps the class of the folder it lies in.
    """
    tree: Tree = {}
    read: set[Path] = set()
    skipped = []
    waiting: deque[tuple[str, ...]] = deque([()])
    while waiting:
        parts = waiting.popleft()
        if len(parts) > DEEPEST:
            raise BadInput(f"{root / parts[0]} has folders nested more than {DEEPEST} deep; flatten or remove them")
        folder = root.joinpath(*parts)
        real = folder.resolve()
        if real in read or (parts and folder.parent.resolve().is_relative_to(real)):
            skipped.append("/".join(parts))
            continue
        read.add(real)
        tree[parts] = []
        for entry in _visible_entries(folder):
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft((*parts, entry.name))
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112  (false, and no error, if unreadable)
                waiting.append((*parts, entry.name))
            else:
                tree[parts].append(entry.name)
    return {parts: tree[parts] for parts in sorted(tree, key=lambda parts: list(map(composed, parts)))}, skipped


def composed(name: str) -> str:
    """macOS stores é as two characters."""
    return unicodedata.normalize("NFC", name)


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    """Without what archivers and file managers leave behind."""
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    except OSError as error:
        raise BadInput(f"cannot read {error.filename} ({error.strerror})") from error
    return sorted(visible, key=lambda entry: composed(entry.name))
