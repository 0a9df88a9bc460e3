"""How much disk and time a study will take."""

from statistics import fmean

import torch

from study.records import Configuration
from study.schedule import Schedule
from study.space import points
from trainables.hardware import best_device, tune_worker
from trainables.pace import trial_seconds
from trainables.pack import pack_key

PICTURE_IMAGES = 60
BOOKKEEPING = 20_000
"""Bytes of log, database and tables for a trial."""
MOST_BUILT = 12


def disk_bytes(schedule: Schedule) -> int:
    """When the study has finished: each trial's checkpoints, MLflow's copies of them, and the exported model."""
    plan, sizes = schedule.plan, []
    for configuration in _spread(schedule):
        state = plan.methods[configuration.method].create(configuration.params, plan.data.shape, 0).state_dict()
        weights = sum(tensor.nbytes for tensor in state.values())
        sizes.append(
            (weights + PICTURE_IMAGES * plan.data.train.images[0].numel())
            * (1 + bool(configuration.params["eval_every"]))
        )
    trials = schedule.search_trials + schedule.confirm_trials
    return round(2 * (trials + bool(schedule.confirm_seeds)) * fmean(sizes) + trials * BOOKKEEPING)


def training_hours(schedule: Schedule, on_gpu: bool) -> float | None:
    """Of one GPU or one core, for the trials left."""
    plan = schedule.plan
    if not all(method.is_built_in() for method in plan.methods.values()):
        return None  # A dry run must not run a user's loss.
    if plan.gpu_share == 1 and not on_gpu:
        return None  # One step of a ResNet can take a minute.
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
            except (FloatingPointError, RuntimeError):  # it diverges at once, or does not fit
                continue
        seconds.append(timed[kind])
    return schedule.left * fmean(seconds) / 3600 if seconds else None


def _spread(schedule: Schedule) -> list[Configuration]:
    configurations = [*schedule.configurations.values()]
    configurations += [schedule.plan.configuration(points(space, 1)[0], sampled=True) for space, _ in schedule.ranges]
    return configurations[:: len(configurations) // MOST_BUILT + 1]
