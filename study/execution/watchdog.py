"""Watching workers that have fallen silent, and ending those that hang."""

import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import psutil
import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.base.text import pluralize
from trainables.training.messages import STEP_SECONDS
from trainables.training.recorder import Look, Recording, Remains

NAMED_AFTER = 60.0
IDLE_LIMIT, STEP_LIMIT, LONG_LIMIT = 180.0, 600.0, 7200.0
"""The seconds that a worker may spend using no processor, on one step, and on any other piece of work."""
IDLE_SHARE = 0.05
"""A worker that uses less than this share of a core is idle. Ray's own threads take less."""
LOOK_SECONDS, LONGEST_TICK, ANSWER_SECONDS = 5.0, 2.0, 20.0
UNANSWERED = (OSError, ValueError, psutil.Error, RayError)
"""What a question to a node raises when the worker or the node has gone."""


@dataclass
class Patience:
    """Judges one worker from successive looks at it."""

    timeout: float | None
    """The user's limit, which replaces ours."""
    last: Look | None = None
    spent: float = 0.0
    """The seconds spent on the present piece of work."""
    idle: float = 0.0
    longest_step: float = 0.0

    def see(self, look: Look, seconds: float) -> None:
        """Take in a new look, made `seconds` after the one before."""
        if self.last and look.changes == self.last.changes:
            self.spent += seconds
            resting = look.asleep and look.cpu_seconds - self.last.cpu_seconds < IDLE_SHARE * seconds
            self.idle = self.idle + seconds if resting else max(0.0, self.idle - seconds)
        else:
            if self.last and self.last.activity == "training":
                self.longest_step = max(self.longest_step, self.spent)
            self.spent = self.idle = 0.0
        self.last = look

    @property
    def activity(self) -> str:
        return self.last.activity if self.last else "waiting"

    @property
    def limit(self) -> float:
        """The seconds that the present piece of work may take."""
        if self.activity == "compiling":  # It is ours, and may be a wait for another worker's.
            return max(LONG_LIMIT, self.timeout or 0)
        if self.timeout:
            return self.timeout
        if self.activity == "training":
            return max(STEP_LIMIT, 10 * self.longest_step)
        return max(LONG_LIMIT, 1000 * self.longest_step)

    @property
    def _limits_idling(self) -> bool:
        return not self.timeout and self.activity != "compiling"

    def verdict(self) -> str | None:
        """Why the worker counts as hung, if it does."""
        if self.activity == "waiting":
            return None
        if self._limits_idling and self.idle >= IDLE_LIMIT:
            silence = f"no step and no use of the processor for {_in_words(IDLE_LIMIT)}"
        elif self.spent >= self.limit + STEP_SECONDS:  # Quick steps are reported that many seconds at a time.
            silence = f"no step for {_in_words(self.limit)}"
        else:
            return None
        return f"Hung while {self.activity}: {silence}; if it is only slow, raise --step-timeout"

    def warning(self) -> str:
        idling = f", or after {_in_words(IDLE_LIMIT)} of using no processor" if self._limits_idling else ""
        return f"It is {self.activity}, and is failed after {_in_words(self.limit)} of that{idling} (--step-timeout)."


class Watch:
    """Follows one pack's worker. It costs nothing while results keep coming."""

    def __init__(self, recording: Recording, timeout: float | None) -> None:
        self.recording, self.patience = recording, Patience(timeout)
        self.interval = min(LOOK_SECONDS, timeout / 4) if timeout else LOOK_SECONDS
        self.silence = self.since_look = 0.0
        self.ticked_at = time.monotonic()
        self.asked: Future | None = None
        self.named = False
        self.hang: str | None = None
        """The verdict on which the worker was ended."""
        self.ending: Future | None = None

    def note_result(self) -> None:
        self.silence = self.since_look = 0.0

    def tick(self) -> bytes:
        """Look at the worker if that is due, and end it if it hangs. Returns what it has printed meanwhile."""
        now = time.monotonic()
        # A longer gap is a laptop's sleep, or a launcher that was stopped or busy, and no fault of the trial's.
        seconds, self.ticked_at = min(now - self.ticked_at, LONGEST_TICK), now
        self.silence += seconds
        self.since_look += seconds
        if self.ending and not self.ending.done():  # On a busy node, a kill could overtake it and leave no stacks.
            self.since_look = 0.0
        if self.asked is None and self.since_look >= self.interval:
            self.asked = self._ask(Recording.look)
        if self.asked is None or not self.asked.done():
            return b""
        answer, self.asked = self.asked, None
        seconds, self.since_look = self.since_look, 0.0
        try:
            look = answer.result()
        except UNANSWERED:  # Tune will report the death.
            return b""
        self.patience.see(look, seconds)
        if self.hang:
            self.kill()
        elif verdict := self.patience.verdict():
            self.hang, self.interval = verdict, ANSWER_SECONDS
            self.ending = self._ask(Recording.end_worker, signal.SIGTERM)
        return look.output

    def take_warning(self) -> str | None:
        """Hand out a warning once the silence has grown long, and never again."""
        if self.named or self.silence < NAMED_AFTER or self.patience.activity == "waiting":
            return None
        self.named = True
        return f"has taken no step for {_in_words(NAMED_AFTER)}. {self.patience.warning()}"

    def kill(self) -> None:
        self._ask(Recording.end_worker, signal.SIGKILL)

    def remains(self) -> Remains:
        try:
            return self._ask(Recording.remains).result(ANSWER_SECONDS)
        except UNANSWERED:
            return Remains(b"", "", kernel_killed=False)

    def _ask(self, question: Callable[..., Any], *arguments: Any) -> Future:
        """Call a method of the recording on the worker's node."""
        if self.recording.node != ray.get_runtime_context().get_node_id():
            there = NodeAffinitySchedulingStrategy(self.recording.node, soft=False)
            return _call.options(scheduling_strategy=there).remote(question, self.recording, *arguments).future()
        answer: Future = Future()
        try:
            answer.set_result(question(self.recording, *arguments))
        except UNANSWERED as error:
            answer.set_exception(error)
        return answer


# A lambda travels by value, so the node's process need not import this package.
_call: Any = ray.remote(num_cpus=0)(lambda function, *arguments: function(*arguments))


def _in_words(seconds: float) -> str:
    if seconds >= 7200:
        return pluralize(round(seconds / 3600), "hour")
    if seconds >= 180 or seconds % 60 == 0:
        return pluralize(round(seconds / 60), "minute")
    return f"{seconds:g} s"
