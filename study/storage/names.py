"""What a study may be called. Its name is also a folder's, an MLflow experiment's and a registered model's."""

import re
import unicodedata

from trainables.errors import BadInput

MOST_CHARACTERS = 100
MOST_BYTES = 255
"""What file systems allow in a folder's name."""
PUNCTUATION = " .+=-"
JOINERS = "\u200c\u200d"
"""Invisible, but part of the spelling of Persian and Indic words."""


def composed(name: str) -> str:
    """An accent can be typed with its letter or after it. Both spellings are one name."""
    return unicodedata.normalize("NFC", name)


def require_valid(name: str) -> None:
    if not _is_valid(name):
        raise BadInput(f"{name!r} cannot name a study's folder; the nearest valid choice is --name {_nearest(name)}")


def _is_valid(name: str) -> bool:
    if not name or not all(_is_letter(character) or character in PUNCTUATION for character in name):
        return False
    if name != name.strip(PUNCTUATION) or re.match(r"mlflow(\.db|-artifacts)", name, re.IGNORECASE):
        return False
    return len(name) <= MOST_CHARACTERS and len(name.encode()) <= MOST_BYTES


def _is_letter(character: str) -> bool:
    is_mark = unicodedata.category(character).startswith("M")
    return character.isalnum() or is_mark or character in f"_{JOINERS}"


def _nearest(name: str) -> str:
    words = "".join(character if _is_letter(character) else " " for character in name).split()
    shortened = "_".join(words)[:MOST_CHARACTERS].encode()[:MOST_BYTES].decode(errors="ignore")
    return shortened.strip("_") or "study"
