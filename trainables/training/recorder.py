"""A worker's output, activity and last stack, in files on its own node, where they outlast a crash or a hang.

`Recorder` writes them. `Recording` reads them from any process on that node, and imports no torch for that.
"""

import faulthandler
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil

from trainables.training import activity

KEPT_BYTES = 250_000
"""Of each end of a long output."""
EXIT_NOTE = "os._exit was called with"
MARK_WIDTH = 40

_exit = os._exit


class Look(NamedTuple):
    """A live worker, seen from outside."""

    changes: int
    """How often its activity has changed."""
    activity: str
    asleep: bool
    cpu_seconds: float
    """This counts the worker's own time and that of its children."""
    output: bytes


class Remains(NamedTuple):
    """What a dead worker has left."""

    output: bytes
    stacks: str
    """As `faulthandler` wrote them."""
    kernel_killed: bool
    """Whether the kernel has killed a process for lack of memory since the recording began."""


@dataclass(frozen=True)
class Recording:
    folder: Path
    node: str
    pid: int
    kernel_kills: int

    def take_output(self) -> bytes:
        """What has been printed since the last call."""
        file = self.folder / "output"
        if output := both_ends(file):
            os.truncate(file, 0)
        return output

    def look(self) -> Look:
        worker = psutil.Process(self.pid)
        cpu_seconds = 0.0
        for process in (worker, *worker.children(recursive=True)):
            with suppress(psutil.Error):  # a child that has just ended
                times = process.cpu_times()
                cpu_seconds += times.user + times.system + times.children_user + times.children_system
        changes, _, doing = (self.folder / "activity").read_text().strip().partition(" ")
        asleep = worker.status() not in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        return Look(int(changes), doing, asleep, cpu_seconds, self.take_output())

    def end_worker(self, number: signal.Signals) -> None:
        """On SIGTERM the worker first writes its stacks, even from a call that holds the GIL."""
        worker = psutil.Process(self.pid)
        for process in (worker, *worker.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def remains(self) -> Remains:
        # faulthandler writes ASCII, with escapes for the rest of a file's name.
        stacks = both_ends(self.folder / "stacks").decode("unicode_escape", errors="replace")
        return Remains(self.take_output(), stacks, _kernel_kills() > self.kernel_kills)


class Recorder:
    """Records this process for one pack."""

    def __init__(self, folder: Path, node: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.recording = Recording(folder, node, os.getpid(), _kernel_kills())
        self.output = os.open(folder / "output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.stacks = os.open(folder / "stacks", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.activity = os.open(folder / "activity", os.O_WRONLY | os.O_CREAT)
        self.changes = 0
        self._note("waiting")
        activity.listeners.append(self._note)
        faulthandler.enable(self.stacks)
        # Ray's handler needs the GIL, and raises a SystemExit that would read as the user's own.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        faulthandler.register(signal.SIGTERM, self.stacks, chain=True)

    def close(self) -> None:
        activity.listeners.remove(self._note)
        faulthandler.unregister(signal.SIGTERM)
        faulthandler.disable()
        for descriptor in (self.output, self.stacks, self.activity):
            os.close(descriptor)
        shutil.rmtree(self.recording.folder, ignore_errors=True)

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Takes the file descriptors, so that native code and child processes are heard too."""
        originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        for descriptor in originals:
            os.dup2(self.output, descriptor)
        os._exit = self._note_and_exit
        try:
            yield
        finally:
            os._exit = _exit
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError):  # a full disk, or a stream that the user has closed
                    stream.flush()
            for descriptor, original in originals.items():
                os.dup2(original, descriptor)
                os.close(original)

    def _note(self, doing: activity.Activity) -> None:
        self.changes += 1
        os.pwrite(self.activity, f"{self.changes} {doing}".ljust(MARK_WIDTH).encode(), 0)

    def _note_and_exit(self, status: int) -> NoReturn:
        """`os._exit` leaves no trace of its own."""
        if os.getpid() == self.recording.pid:  # This is also how a forked child ends.
            os.write(self.stacks, f"{EXIT_NOTE} {status}\n".encode())
            faulthandler.dump_traceback(self.stacks, all_threads=False)
        _exit(status)


def both_ends(path: Path) -> bytes:
    """A file's content, without its middle if it is long."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= 2 * KEPT_BYTES:
            return file.read(size)
        head = file.read(KEPT_BYTES)
        file.seek(size - KEPT_BYTES)
        return head + b"\n[... output left out ...]\n" + file.read(KEPT_BYTES)


def _kernel_kills() -> int:
    """Count the kills for lack of memory, in the machine or in a container. Only Linux records them."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_text().split("\noom_kill ")[1].split()[0])
    return 0
