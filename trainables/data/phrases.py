"""Lists and counts that stay short, however large the data."""

from collections.abc import Sequence

LONGEST_NAME = 60


def a_few(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(map(_on_one_line, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _on_one_line(name: str) -> str:
    name = "".join(character if character.isprintable() else "?" for character in name)
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME // 2]}…{name[-LONGEST_NAME // 2 :]}"
