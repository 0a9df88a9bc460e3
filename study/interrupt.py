"""Ctrl-C and SIGTERM as a request to stop cleanly."""

import math
import signal
import time

GRACE_SECONDS = 10.0


class Interrupt:
    def __init__(self) -> None:
        self.signal: int | None = None
        self.deadline = math.inf

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.receive)

    def receive(self, number: int, _frame: object = None) -> None:
        self.deadline = time.monotonic() + (0 if self.signal else GRACE_SECONDS)
        self.signal = self.signal or number

    @property
    def overdue(self) -> bool:
        """Whether to stop waiting: the grace period is over, or a second signal came."""
        return time.monotonic() >= self.deadline
