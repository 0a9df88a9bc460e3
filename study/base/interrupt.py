"""A request to stop cleanly: Ctrl-C, SIGTERM, a closed terminal, or a reason of our own."""

import math
import os
import signal
import time
from contextlib import suppress

GRACE_SECONDS = 10.0
STANDARD_ERROR = 2
STOPPING = "Stopping. This can take a few seconds."


class Interrupt:
    def __init__(self) -> None:
        self.signal: int | None = None
        self.signals = 0
        self.reason: str | None = None
        self.deadline = self.halt_deadline = math.inf

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.receive)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(signal.SIGHUP, self.receive)

    def receive(self, number: int, _frame: object = None) -> None:
        if self.signal is None:
            self.signal, self.signals = number, 1
            self.deadline = time.monotonic() + GRACE_SECONDS
            _announce()
        elif number != signal.SIGHUP:  # both the shell and the kernel report a hang-up
            self.signals += 1
            self.deadline = time.monotonic()

    def halt(self, reason: str) -> None:
        """Ask to stop for a reason of our own. Only the first reason is kept."""
        if self.reason is None:
            self.reason, self.halt_deadline = reason, time.monotonic() + GRACE_SECONDS

    @property
    def stopping(self) -> bool:
        return bool(self.signal or self.reason)

    @property
    def halt_overdue(self) -> bool:
        return time.monotonic() >= self.halt_deadline

    @property
    def overdue(self) -> bool:
        """Whether to stop waiting: the grace period is over, or a second signal came."""
        return time.monotonic() >= self.deadline


def _announce() -> None:
    """Say that we are stopping, without `print`, which the signal may have caught in the middle of a line."""
    past_the_bar = "\n" if os.isatty(STANDARD_ERROR) else ""
    with suppress(OSError):  # the terminal may be gone
        os.write(STANDARD_ERROR, f"{past_the_bar}{STOPPING}\n".encode())
