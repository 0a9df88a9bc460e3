"""What the driver and a worker say to each other about a trial."""

import math
import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from trainables.config import Params
from trainables.objective import ROBUST_ACCURACY, Objective

State = Literal["unfinished", "complete", "pruned", "diverged", "failed"]
STEP_SECONDS = 1.0
"""A worker trains for this long between updates."""


@dataclass(frozen=True, kw_only=True)
class Assignment:
    trial: int
    method: str
    params: Params
    seed: int
    score_test: bool = False
    """True in the confirm stage only."""
    objective: Objective = ROBUST_ACCURACY
    prunable: bool = False
    """Whether to report the objective at rungs on the way, where the driver may end the trial."""
    compile_from: float = math.inf
    """A trial of this many steps is compiled, if its method can be."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Point(NamedTuple):
    """Metrics at the end of an epoch."""

    epoch: int
    time_ms: int
    metrics: dict[str, float]


@dataclass(kw_only=True)
class Update:
    """What has happened since the last update."""

    trial: int
    state: State = "unfinished"
    progress: float = 0.0
    precision: str | None = None
    compiled: bool = False
    seconds: float | None = None
    """Spent on training steps so far."""
    points: list[Point] = field(default_factory=list)
    checkpoint: bytes | None = None
    """The final checkpoint of a complete trial, or the state to resume an unfinished one from."""
    per_image: dict[str, str] = field(default_factory=dict)
    """A complete confirm trial's scores on each test image, by metric key, as `per_image.to_text` writes them."""
    best_epoch: int | None = None
    """Set when an epoch has scored at least as well on validation as all before it."""
    best: bytes | None = None
    """That epoch's checkpoint, unless it is the final one."""
    error: str | None = None
    notice: str | None = None
    """This is shown to the user, and not kept in the ledger."""
    rung: tuple[int, float] | None = None
    """The number of the rung that the trial has reached, and the objective there."""


def out_of_memory(params: Params) -> str:
    settings = " or ".join(f"{key}={params[key]}" for key in ("batch_size", "encoder", "train_size") if key in params)
    return f"Out of memory: lower {settings}, or on a shared GPU launch with --gpus 1"
