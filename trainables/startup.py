"""Importing the large libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Imports make objects that never die. Scanning them takes a third of import time, and a second at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
