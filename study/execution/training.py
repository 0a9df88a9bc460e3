"""Running a schedule on Ray Tune."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.base.interrupt import Interrupt
from study.execution.callbacks import InterruptStopper, ResultCallback
from study.execution.pack_scheduler import NewestFirst
from study.execution.progress import Progress
from study.execution.ray_internals import tune_overridden
from study.execution.searcher import PackSearcher
from study.execution.workers import Workers
from study.scheduling.schedule import Schedule
from trainables.data.image_cache import without_mapped_images
from trainables.training.tune import PackTrainable
from trainables.versions import training_software


def train(schedule: Schedule, workers: Workers, interrupt: Interrupt, scratch: Path) -> None:
    plan = schedule.plan
    trainable = tune.with_parameters(
        PackTrainable,
        methods=plan.methods,
        data=without_mapped_images(plan.data),
        read_file=_reader_of_this_node(),
        init=plan.init,
        pretrained=plan.pretrained,
        software=training_software(),
    )
    for name in ("ray", "ray.tune", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)

    with Progress(schedule) as progress, warnings.catch_warnings(action="ignore"), tune_overridden():
        searcher = PackSearcher(schedule, workers, progress, interrupt)
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": 1, "gpu": workers.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=NewestFirst(),
                num_samples=-1,
                max_concurrent_trials=workers.most,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=str(scratch),
                verbose=0,
                callbacks=[ResultCallback(searcher)],
                stop=InterruptStopper(interrupt),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


def _reader_of_this_node() -> Callable[[Path, int, int], bytes]:
    """Return a function with which a worker on any node reads a block of one of the launcher's files."""
    node = ray.get_runtime_context().get_node_id()

    # Both are nested so that they travel by value, and no worker imports this package for them.
    def read_here(file: Path, offset: int, length: int) -> bytes:
        with file.open("rb") as content:
            content.seek(offset)
            return content.read(length)

    def read(file: Path, offset: int, length: int) -> bytes:
        task: Any = ray.remote(num_cpus=0)(read_here)
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        return ray.get(task.options(scheduling_strategy=there).remote(file, offset, length))

    return read
