"""How much disk and time a study will take."""

import os
import resource
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from rich.filesize import decimal

from study.base.text import label
from study.planning.apart import run_apart
from study.planning.plan import Plan
from study.scheduling.schedule import Schedule
from study.storage.records import Configuration
from trainables.errors import BadInput
from trainables.hardware import best_device, tune_worker
from trainables.training.pace import trial_seconds
from trainables.training.pack import pack_key

PICTURE_IMAGES = 60
BOOKKEEPING = 50_000
"""Bytes of log, database and tables for a trial."""
OVERHEAD = 2_000_000
"""Bytes of the report, the audit's slices and an empty database."""
MOST_BUILT = 12
OWN_SECONDS = 60.0
"""A user's methods get no estimate if timing them takes longer."""
TRAINING_COPIES = 4
"""Training holds the weights, their gradients and two moments."""


def disk_bytes(schedule: Schedule) -> int | None:
    """Return the finished study's size: its checkpoints, MLflow's copies of them, and the exported model."""
    if schedule.is_timed:
        return None
    plan, sizes = schedule.plan, []
    for configuration in _spread(schedule):
        if (weights := _weight_bytes(plan, configuration)) is None:
            return None
        sizes.append(
            (weights + PICTURE_IMAGES * plan.data.train.images[0].numel())
            * (1 + bool(configuration.params["eval_every"]))
        )
    trials = schedule.search.trials + schedule.confirm.trials
    return round(2 * (trials + bool(schedule.confirm.seeds)) * fmean(sizes) + trials * BOOKKEEPING + OVERHEAD)


def require_memory(schedule: Schedule) -> None:
    """Refuse a model that this machine's processes could not hold while they train it."""
    for configuration in _spread(schedule):
        needed = TRAINING_COPIES * (_weight_bytes(schedule.plan, configuration) or 0)
        if needed > _memory_limit():
            sizes = label(
                {key: configuration.params[key] for key in schedule.plan.methods[configuration.method].size_keys}
            )
            raise BadInput(
                f"{configuration.name} needs {decimal(needed)} of memory to train, and there is "
                f"{decimal(_memory_limit())}; lower one of {sizes}"
            )


def _memory_limit() -> int:
    """The least of the machine's memory, a container's, and what `ulimit -v` allows."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)


def _weight_bytes(plan: Plan, configuration: Configuration) -> int | None:
    method = plan.weightless_method(configuration)
    return sum(tensor.nbytes for tensor in method.state_dict().values()) if method is not None else None


def training_hours(schedule: Schedule, on_gpu: bool) -> float | None:
    """Return the hours that the trials left would take on one GPU or one core."""
    plan = schedule.plan
    if schedule.is_timed:
        return None
    if plan.own_methods:
        return run_apart(partial(_timed_hours, schedule, on_gpu), OWN_SECONDS)
    if plan.gpu_share == 1 and not on_gpu:
        return None  # One step of a ResNet can take a minute.
    return _timed_hours(schedule, on_gpu)


def _timed_hours(schedule: Schedule, on_gpu: bool) -> float | None:
    plan = schedule.plan
    tune_worker()
    data, timed, seconds = plan.data.to(best_device() if on_gpu else torch.device("cpu")), {}, []
    for configuration in _spread(schedule):
        method, params = plan.methods[configuration.method], configuration.params
        # Fractions are rates and weights, which cost nothing unless they switch a term on.
        kind = method, *(bool(value) if isinstance(value, float) else value for value in params.values())
        if kind not in timed:
            members = min(schedule.pack_limit(on_gpu), schedule.left) if pack_key(method, params) else 1
            try:
                timed[kind] = trial_seconds(method, params, data, max(members, 1))
            except FloatingPointError, RuntimeError, MemoryError:  # it diverges at once, or does not fit
                continue
        seconds.append(timed[kind])
    return schedule.left * fmean(seconds) / 3600 if seconds else None


def _spread(schedule: Schedule) -> list[Configuration]:
    configurations = schedule.search.examples
    chosen = configurations[:: len(configurations) // MOST_BUILT + 1]
    return [replace(found, params=schedule.plan.methods[found.method].upgraded(found.params)) for found in chosen]
