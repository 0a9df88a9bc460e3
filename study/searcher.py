"""The hooks through which Ray Tune runs a schedule."""

from collections import Counter
from contextlib import suppress
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.interrupt import Interrupt
from study.ledger import Record
from study.progress import Progress
from study.schedule import Schedule
from trainables.messages import Assignment, Update

MAX_CRASHES = 3


class PackSearcher(Searcher):
    """Hands Tune the schedule's trials, in packs of one."""

    def __init__(self, schedule: Schedule, progress: Progress, interrupt: Interrupt) -> None:
        super().__init__()
        self.schedule, self.ledger = schedule, schedule.ledger
        self.progress, self.interrupt = progress, interrupt
        self.packs: dict[str, list[Record]] = {}
        self.crashes: Counter[int] = Counter()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its hooks for a resume of its own, which we do not use.

    def suggest(self, trial_id: str) -> Any:
        if self.interrupt.signal:
            return Searcher.FINISHED
        if self.schedule.ready():
            pack = [self.schedule.take()]
        elif self.schedule.confirm_ahead:
            pack = []  # Tune would otherwise shut the idle worker down just before the confirm stage needs it.
        else:
            return None if self.schedule.running else Searcher.FINISHED
        self.packs[trial_id] = pack
        return {"pack": ray.put([self._brief(record) for record in pack])}

    def should_pause(self, trial_id: str) -> bool:
        idle_over = not self.packs[trial_id] and (self.schedule.ready() or not self.schedule.confirm_ahead)
        return bool(self.interrupt.signal) or idle_over

    def receive(self, updates: list[Update]) -> None:
        for update in updates:
            self.ledger.update(update)
            self.progress.update(update)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        for record in self.packs.pop(trial_id, []):
            crashed = record.state == "unfinished" and not self.interrupt.signal
            self.crashes[record.trial] += crashed
            if self.crashes[record.trial] == MAX_CRASHES:
                cause = f"its worker died {MAX_CRASHES} times; it may have run out of memory"
                self.receive([Update(trial=record.trial, state="failed", error=cause)])
            self.schedule.release(record, again=record.state == "unfinished")

    def _brief(self, record: Record) -> tuple[Assignment, bytes | None]:
        slot, resume = record.slot, self.ledger.resume_state(record.trial)
        assignment = Assignment(
            trial=record.trial,
            method=slot.configuration.method,
            params=slot.configuration.params,
            seed=slot.seed,
            score_test=slot.stage == "confirm",
            objective=self.schedule.plan.sweep.objective,
        )
        return assignment, resume.read_bytes() if resume.exists() else None


class Courier(tune.Callback):
    """Carries results to the searcher, which Tune does not show a pack's last one, and pauses back to workers."""

    def __init__(self, searcher: PackSearcher) -> None:
        self.searcher = searcher

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_result(self, iteration: int, trials: list, trial: TuneTrial, result: dict, **info: Any) -> None:
        if updates := result.pop("updates", None):
            with suppress(RayError):  # The updates died with their worker, so the trial counts as crashed.
                self.searcher.receive(ray.get(updates))
        worker = trial.temporary_state.ray_actor
        if worker and not result["done"] and self.searcher.should_pause(trial.trial_id):
            # An actor runs one caller's calls in order, so this lands before Tune's next step.
            worker.pause.remote()


class NewestFirst(FIFOScheduler):
    """Gives a freed worker to the newest pack. The oldest may have a worker starting, which Tune would cancel."""

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        pending = [trial for trial in tune_controller.get_live_trials() if trial.status == TuneTrial.PENDING]
        return max(pending, key=lambda trial: int(trial.experiment_tag.partition("_")[0]), default=None)


class GiveUpWaiting(tune.Stopper):
    """Ends the run if workers have not paused soon after an interrupt."""

    def __init__(self, interrupt: Interrupt) -> None:
        self.interrupt = interrupt

    def __call__(self, trial_id: str, result: dict) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.interrupt.overdue
