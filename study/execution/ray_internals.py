"""All that training takes from Tune's private parts, where no setting does the job. Ray's minor version is pinned."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import RayActorError, RayTaskError
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler

RETIRE = "retire"
"""True in a pack's last result if its worker must not be used again."""


@contextmanager
def tune_overridden() -> Iterator[None]:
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


class NewestFirst(FIFOScheduler):
    """Gives a freed worker to the newest pack. The oldest may have a worker starting, which Tune would cancel."""

    KEPT = 64

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        if len(tune_controller.get_trials()) - len(tune_controller.get_live_trials()) > 2 * self.KEPT:
            self._forget_old_packs(tune_controller)
        pending = [trial for trial in tune_controller.get_live_trials() if trial.status == TuneTrial.PENDING]
        return max(pending, key=lambda trial: int(trial.experiment_tag.partition("_")[0]), default=None)

    def on_trial_complete(self, tune_controller: Any, trial: TuneTrial, result: dict) -> None:
        """Tune decides right after this whether to keep the pack's worker."""
        tune_controller._reuse_actors = not result.get(RETIRE)

    def _forget_old_packs(self, controller: Any) -> None:
        """Tune keeps every trial, and through its config the state that it resumed from, and scans them all."""
        trials = controller.get_trials()
        old = set([trial for trial in trials if trial.is_finished()][: -self.KEPT])
        trials[:] = [trial for trial in trials if trial not in old]
        controller._stopped_trials -= old
        controller._failed_trials -= old
        controller._trials_to_cache -= old
        for trial in old:
            controller._trial_metadata.pop(trial.trial_id, None)
