"""The hooks through which Ray Tune tells the searcher what workers report, and learns when to stop."""

from contextlib import suppress
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError
from ray.tune.experiment import Trial as TuneTrial

from study.base.interrupt import Interrupt
from study.execution.pack_scheduler import RETIRE
from study.execution.ray_internals import error_of, worker_of
from study.execution.searcher import PackSearcher
from study.execution.watchdog import Watch


class ResultCallback(tune.Callback):
    """Carries results and errors to the searcher, which Tune shows only some, and pauses back to workers."""

    def __init__(self, searcher: PackSearcher) -> None:
        self.searcher = searcher

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_step_begin(self, iteration: int, trials: list, **info: Any) -> None:
        self.searcher.look_for_hangs()

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        """Once Tune has given up waiting for a pack, it would wait again for its worker to stop."""
        if self.searcher.interrupt.stopping:
            for trial in trials:
                pack = self.searcher.packs.get(trial.trial_id)
                if pack and pack.watch and trial.is_finished():
                    pack.watch.kill()

    def on_trial_result(self, iteration: int, trials: list, trial: TuneTrial, result: dict, **info: Any) -> None:
        searcher, pack = self.searcher, self.searcher.packs[trial.trial_id]
        if mismatch := result.get("mismatch"):
            searcher.interrupt.halt(f"error: {mismatch}")
        if recording := result.pop("recording", None):
            pack.watch, pack.reuses_worker = (
                Watch(recording, searcher.schedule.plan.execution.step_timeout),
                result["reused"],
            )
        elif pack.watch:
            pack.watch.note_result()
        searcher.keep_output(pack.unfinished, result.pop("output", b""))
        if updates := result.pop("updates", None):
            with suppress(RayError):  # The updates died with their worker, so the trial counts as crashed.
                searcher.receive(pack, ray.get(updates))
        if result["done"]:
            result[RETIRE] = result.get("bloated") or searcher.should_retire(pack)
        elif worker := worker_of(trial):
            # An actor runs one caller's calls in order, so these land before Tune's next step.
            if pruned := [record.trial for record in pack.records if record.state == "pruned"]:
                worker.drop.remote(pruned)
            if searcher.should_pause(pack):
                worker.pause.remote()

    def on_trial_error(self, iteration: int, trials: list, trial: TuneTrial, **info: Any) -> None:
        self.searcher.on_death(trial.trial_id, error_of(trial))


class InterruptStopper(tune.Stopper):
    """Ends the run if workers have not paused soon after an interrupt."""

    def __init__(self, interrupt: Interrupt) -> None:
        self.interrupt = interrupt

    def __call__(self, trial_id: str, result: dict) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.interrupt.overdue or self.interrupt.halt_overdue
