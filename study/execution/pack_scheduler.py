"""Tune's scheduler: which pack gets a free worker, and whether a worker is used again."""

from typing import Any

from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler

from study.execution.ray_internals import forget_finished_trials, number_of, set_worker_reuse

RETIRE = "retire"
"""True in a pack's last result if its worker must not be used again."""


class NewestFirst(FIFOScheduler):
    """Gives a freed worker to the newest pack. The oldest may have a worker starting, which Tune would cancel."""

    KEPT = 64

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        if len(tune_controller.get_trials()) - len(tune_controller.get_live_trials()) > 2 * self.KEPT:
            forget_finished_trials(tune_controller, self.KEPT)
        pending = [trial for trial in tune_controller.get_live_trials() if trial.status == TuneTrial.PENDING]
        return max(pending, key=number_of, default=None)

    def on_trial_complete(self, tune_controller: Any, trial: TuneTrial, result: dict) -> None:
        """Tune decides right after this whether to keep the pack's worker."""
        set_worker_reuse(tune_controller, not result.get(RETIRE))
