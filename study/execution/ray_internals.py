"""All that we take from Ray's private parts, where no setting does the job. Ray's minor version is pinned for these.

Each function imports what it needs, because Ray reads its settings on its first import, and Tune is slow to import.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

if TYPE_CHECKING:
    from ray.tune.experiment import Trial as TuneTrial


@contextmanager
def start_up_overridden() -> Iterator[None]:
    """Within this, `ray.init` starts only the processes that a private Ray needs, and leaves signals alone."""
    from ray._private import node, services, utils

    with (
        # This process starts even with no dashboard, and probes cloud metadata addresses.
        patch.object(node.Node, "start_api_server"),
        # Nothing scales and no worker's log is shown, so these two would only slow the start.
        patch.object(node.Node, "start_monitor"),
        patch.object(node.Node, "start_log_monitor"),
        # Signals are the launcher's to handle, also those sent to its process group: it needs Ray to save state.
        # On Linux, Ray's processes still die with it.
        patch.object(utils, "set_sigterm_handler"),
        patch.object(
            services, "ConsolePopen", partial(services.ConsolePopen, start_new_session=sys.platform == "linux")
        ),
    ):
        yield


def is_a_ray_node() -> bool:
    """Whether this machine runs a node of any Ray cluster."""
    from ray._private.services import find_gcs_addresses

    return bool(find_gcs_addresses())


@contextmanager
def tune_overridden() -> Iterator[None]:
    """Within this, Tune starts sooner and outlives the loss of any worker."""
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError, RayTaskError

    task_failed = RayActorManager._actor_task_failed

    def any_loss_is_a_death(manager: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=str(exception))
        task_failed(manager, tracked_actor_task, exception)

    with (
        # Tune would end the whole run on any other error, such as that of a worker killed for lack of memory.
        patch.object(RayActorManager, "_actor_task_failed", any_loss_is_a_death),
        # To count callbacks for its usage report, Tune would spend a second importing MLflow and its like.
        patch("ray.air._internal.usage.tag_callbacks"),
        # With any variable of its own, an actor cannot take one of the workers that Ray has started in advance.
        patch.dict("ray.tune.execution.class_cache.DEFAULT_ENV_VARS", clear=True),
    ):
        yield


def worker_of(trial: TuneTrial) -> Any:
    return trial.temporary_state.ray_actor


def error_of(trial: TuneTrial) -> str:
    return Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""


def number_of(trial: TuneTrial) -> int:
    """Tune numbers its trials in the order in which they were suggested."""
    return int(trial.experiment_tag.partition("_")[0])


def set_worker_reuse(controller: Any, reuse: bool) -> None:
    controller._reuse_actors = reuse


def forget_finished_trials(controller: Any, kept: int) -> None:
    """Tune keeps every trial, and through its config the state that it resumed from, and scans them all."""
    trials = controller.get_trials()
    finished = [trial for trial in trials if trial.is_finished()]
    old = set(finished[:-kept])
    trials[:] = [trial for trial in trials if trial not in old]
    controller._stopped_trials -= old
    controller._failed_trials -= old
    controller._trials_to_cache -= old
    for trial in old:
        controller._trial_metadata.pop(trial.trial_id, None)
