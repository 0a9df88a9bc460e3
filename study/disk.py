"""How much disk a study will take."""

from statistics import fmean

from study.schedule import Schedule
from study.space import points

PICTURE_IMAGES = 60
BOOKKEEPING = 20_000
"""Bytes of log, database and tables for a trial."""
MOST_BUILT = 12


def disk_bytes(schedule: Schedule) -> int:
    """When the study has finished: each trial's checkpoints, MLflow's copies of them, and the exported model."""
    plan = schedule.plan
    configurations = [*schedule.configurations.values()]
    configurations += [plan.configuration(points(space, 1)[0], sampled=True) for space, _ in schedule.ranges]
    sizes = []
    for configuration in configurations[:: len(configurations) // MOST_BUILT + 1]:
        state = plan.methods[configuration.method].create(configuration.params, plan.data.shape, 0).state_dict()
        weights = sum(tensor.nbytes for tensor in state.values())
        sizes.append(
            (weights + PICTURE_IMAGES * plan.data.train.images[0].numel())
            * (1 + bool(configuration.params["eval_every"]))
        )
    trials = schedule.search_trials + schedule.confirm_trials
    return round(2 * (trials + bool(schedule.confirm_seeds)) * fmean(sizes) + trials * BOOKKEEPING)
