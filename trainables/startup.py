"""How a process starts: its allocator, and quick imports of the large libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATOR = {
    # Or glibc returns each step's temporaries to the kernel, and the next step faults them in again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, where the kernel gives them on request
}
"""For the environment of a process that trains. It then keeps its peak memory until it ends."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """Imports make objects that never die. Scanning them takes a third of import time, and a second at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
