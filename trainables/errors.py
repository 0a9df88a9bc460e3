"""The error for anything that a user typed or supplied wrongly."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """The message is one line that names the cause and, where there is one, the way out."""


def unknown(kind: str, typed: str, choices: Iterable[str]) -> BadInput:
    """The error for a name that is not among `choices`."""
    choices = list(choices)
    nearest = get_close_matches(typed.lower(), choices, n=1, cutoff=0)
    hint = f"; the nearest is '{nearest[0]}' (choices: {', '.join(choices)})" if nearest else "; there are none"
    return BadInput(f"unknown {kind} {typed!r}{hint}")
