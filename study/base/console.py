"""Speaking to the user."""

import sys
from contextlib import suppress

LINE_SECONDS = 10.0
"""The seconds between two lines of progress."""


class Unreachable(Exception):
    """A cluster's head did not answer, or a command failed there."""


def say(text: str) -> None:
    """Progress and notices go to standard error."""
    with suppress(OSError):  # A study must be able to save its state after its reader has gone.
        print(text, file=sys.stderr, flush=True)
