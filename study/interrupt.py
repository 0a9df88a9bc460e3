"""A request to stop cleanly: Ctrl-C, SIGTERM, a closed terminal, or a reason of our own."""

import math
import signal
import time

GRACE_SECONDS = 10.0


class Interrupt:
    def __init__(self) -> None:
        self.signal: int | None = None
        self.reason: str | None = None
        self.deadline = self.halt_deadline = math.inf

    def listen(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.receive)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(signal.SIGHUP, self.receive)

    def receive(self, number: int, _frame: object = None) -> None:
        impatient = self.signal and number != signal.SIGHUP  # both the shell and the kernel report a hang-up
        self.deadline = time.monotonic() + (0 if impatient else GRACE_SECONDS)
        self.signal = self.signal or number

    def halt(self, reason: str) -> None:
        """The first reason stands."""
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
