"""Running a user's code in a child process, so that a method which hangs or crashes cannot take the launch with it."""

import multiprocessing
import os
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import torch


def run_apart[Result](work: Callable[[], Result], seconds: float) -> Result | None:
    """Return None if `work` raises, crashes or takes longer. Nothing that it prints is shown."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_work_silently, args=(work, writer), daemon=True)
    child.start()
    writer.close()
    try:
        with reader, suppress(EOFError):
            if reader.poll(seconds):
                return reader.recv()
        return None
    finally:
        child.kill()
        child.join()


def _work_silently(work: Callable[[], object], results: Connection) -> None:
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(silence, stream)
    torch.set_num_threads(1)  # The parent's threads do not exist here.
    with suppress(BaseException):
        results.send(work())
