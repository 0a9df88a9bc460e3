"""Why a worker died, from what Ray says and what the worker left behind."""

import re
import traceback
from dataclasses import dataclass
from typing import Literal

from study.scheduling.retries import ATTEMPTS
from trainables.config import Params
from trainables.training.messages import out_of_memory
from trainables.training.recorder import EXIT_NOTE, Remains
from trainables.training.tracebacks import as_traceback

RAYS_MEMORY_KILL = "running low on memory"
"""Ray's other messages also name memory, but only as one guess among several."""


@dataclass(frozen=True)
class Death:
    kind: Literal["hang", "memory", "crash", "unknown"]
    message: str = ""
    frames: tuple[traceback.FrameSummary, ...] = ()

    def error(self, params: Params) -> str:
        """The error to record for a trial with these parameters that died this way."""
        if self.kind == "memory":
            return f"{out_of_memory(params)}; if memory grows with every step, the method leaks it\n"
        if self.kind == "unknown":
            guesses = "it was killed from outside, native code exited, or its node was lost"
            return f"its worker died {ATTEMPTS} times with no word: {guesses}\n"
        return as_traceback(self.frames, self.message)


def diagnose(rays_error: str, remains: Remains, hang: str | None) -> Death:
    frames = _frames(remains.stacks)
    if hang:
        return Death("hang", hang, frames)
    if fatal := re.search(r"^Fatal Python error: (.*)", remains.stacks, re.M):
        return Death("crash", f"{fatal[1]}: native code crashed the worker", frames)
    if exited := re.search(rf"^{EXIT_NOTE} (.*)", remains.stacks, re.M):
        return Death("crash", f"os._exit({exited[1]}) ended the worker", frames)
    if RAYS_MEMORY_KILL in rays_error or (remains.kernel_killed and not remains.stacks):
        return Death("memory")
    if raised := re.search(r'.*^  File ".*?^(\S.*)', rays_error, re.M | re.S):  # outside any trial, as in its start
        return Death("crash", raised[1].strip())
    return Death("unknown")


def _frames(stacks: str) -> tuple[traceback.FrameSummary, ...]:
    """The frames of the thread that met the signal, or else of the main one, which faulthandler lists last."""
    threads = stacks.strip().split("\n\n")
    threads = [thread for thread in threads if '  File "' in thread] or [""]
    thread = next((thread for thread in threads if "Current thread" in thread), threads[-1])
    frames = [
        traceback.FrameSummary(file, int(line), function)
        for file, line, function in re.findall(r'^  File "(.*)", line (\d+) in (.*)', thread, re.M)
        if function != "_note_and_exit"
    ]
    return tuple(reversed(frames))
