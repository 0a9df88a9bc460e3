"""What a worker is busy with, so that a long silence can be told from a hang."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Activity = Literal["waiting", "starting", "training", "scoring", "between epochs", "compiling"]
"""A worker is `waiting` while the driver has asked nothing of it."""

listeners: list[Callable[[Activity], None]] = []
_nested: list[Activity] = ["waiting"]


@contextmanager
def doing(activity: Activity) -> Iterator[None]:
    _nested.append(activity)
    _announce()
    try:
        yield
    finally:
        _nested.pop()
        _announce()


def _announce() -> None:
    for listener in listeners:
        listener(_nested[-1])
