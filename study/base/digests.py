"""Knowing a file by its content."""

import hashlib
from pathlib import Path


def file_digest(path: Path) -> str | None:
    """The SHA-256 of a file's content, or None where there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
