"""The hooks through which Ray Tune runs a schedule."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.interrupt import Interrupt
from study.progress import Progress
from study.pruning import Pruner, is_pruned
from study.records import Record
from study.schedule import Schedule
from study.store import cannot_write
from study.strikes import ATTEMPTS, Strikes
from study.workers import Workers
from trainables.messages import Assignment, Update, out_of_memory_advice


class PackSearcher(Searcher):
    """Hands Tune the schedule's trials, in packs, as workers are there to take them."""

    def __init__(self, schedule: Schedule, workers: Workers, progress: Progress, interrupt: Interrupt) -> None:
        super().__init__()
        self.schedule, self.ledger = schedule, schedule.ledger
        self.workers, self.progress, self.interrupt = workers, progress, interrupt
        self.packs: dict[str, list[Record]] = {}
        self.strikes = Strikes()
        self.pruner = Pruner(self.ledger) if schedule.prunes else None
        self.errors: dict[int, str] = {}
        self.any_works = any(
            record.settled and not record.slot.configuration.baseline for record in self.ledger.records
        )

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its hooks for a resume of its own, which we do not use.

    def suggest(self, trial_id: str) -> Any:
        with self._halting_if_unwritable():
            if self.interrupt.stopping:
                return Searcher.FINISHED
            ready = self.schedule.ready()
            if not (ready or self.schedule.running):
                self.workers.slots(0)
                return Searcher.FINISHED
            if (free := self.workers.slots(self.schedule.startable) - len(self.packs)) <= 0:
                return None
            # Without an empty pack, Tune would shut an idle worker down just before the confirm stage needs it.
            if ready or (self.schedule.confirm_ahead and self.workers.keeps_warm):
                self.packs[trial_id] = self.schedule.take_pack(self._pack_size(free)) if ready else []
                return {"pack": ray.put([self._brief(record) for record in self.packs[trial_id]])}
        return None

    def _pack_size(self, free: int) -> int:
        """An even share for each free worker."""
        return min(self.schedule.pack_limit(bool(self.workers.gpus)), math.ceil(self.schedule.startable / free))

    def should_pause(self, trial_id: str) -> bool:
        with self._halting_if_unwritable():
            if not self.packs[trial_id] and (self.schedule.ready() or not self.schedule.confirm_ahead):
                return True
        return self.interrupt.stopping

    def receive(self, updates: list[Update]) -> None:
        for update in updates:
            record = self.ledger.records[update.trial]
            if record.state == "pruned":
                continue
            if update.state == "failed":  # whether it is final is decided when its pack ends
                self.errors[update.trial] = update.error or ""
                update = replace(update, state="unfinished", error=None)
            elif update.state != "unfinished":
                self.any_works |= not record.slot.configuration.baseline
            if update.checkpoint:
                self.strikes.forgive(update.trial)
            self._record(update)
            if self.pruner and record.state == "unfinished" and self._hopeless(self.pruner, record, update):
                self._record(Update(trial=update.trial, state="pruned", seconds=update.seconds))

    def _hopeless(self, pruner: Pruner, record: Record, update: Update) -> bool:
        if update.rung and update.rung[0] in record.rungs:
            return pruner.condemns(record, update.rung[0])
        return record.slot.stage == "search" and is_pruned(self.ledger, record.slot.configuration)

    def pruned(self, trial_id: str) -> list[int]:
        return [record.trial for record in self.packs[trial_id] if record.state == "pruned"]

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        for record in self.packs.pop(trial_id, []):
            cause = self.errors.pop(record.trial, None)
            if record.state == "unfinished" and not self.interrupt.stopping and self.strikes.is_last(record.trial):
                advice = out_of_memory_advice(record.slot.configuration.params)
                cause = cause or f"its worker died {ATTEMPTS} times; if that was for lack of memory, {advice}"
                self._record(Update(trial=record.trial, state="failed", error=cause))
            with self._halting_if_unwritable():
                self.schedule.release(record, again=record.state == "unfinished")
            if self.pruner:
                self.pruner.note(record)
            if record.state == "failed" and not self.any_works:
                self._stop_if_hopeless(record)

    def _stop_if_hopeless(self, failed: Record) -> None:
        self.strikes.note_failure(failed)
        self.schedule.put_last(self.strikes.failed_arms)
        if self.strikes.hopeless(self.schedule.arms) and self.schedule.startable:
            self.interrupt.halt(f"{failed.error}\nEvery arm that was tried fails this way, so the study has stopped.")

    def _record(self, update: Update) -> None:
        with self._halting_if_unwritable():
            self.ledger.update(update)
            self.progress.update(update)

    @contextmanager
    def _halting_if_unwritable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.interrupt.halt(cannot_write(error))

    def _brief(self, record: Record) -> tuple[Assignment, bytes | None]:
        slot, resume = record.slot, self.ledger.resume_state(record.trial)
        assignment = Assignment(
            trial=record.trial,
            method=slot.configuration.method,
            params=slot.configuration.params,
            seed=slot.seed,
            score_test=slot.stage == "confirm",
            objective=self.schedule.plan.sweep.objective,
            prunable=self.pruner is not None and (slot.round, slot.seed) == (0, 0),
            compile_from=self.schedule.plan.compile_from(slot.configuration.params, on_gpu=bool(self.workers.gpus)),
        )
        return assignment, resume.read_bytes() if resume.exists() else None


class Courier(tune.Callback):
    """Carries results to the searcher, which Tune does not show a pack's last one, and pauses back to workers."""

    def __init__(self, searcher: PackSearcher) -> None:
        self.searcher = searcher

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_result(self, iteration: int, trials: list, trial: TuneTrial, result: dict, **info: Any) -> None:
        if mismatch := result.get("mismatch"):
            self.searcher.interrupt.halt(f"error: {mismatch}")
        if updates := result.pop("updates", None):
            with suppress(RayError):  # The updates died with their worker, so the trial counts as crashed.
                self.searcher.receive(ray.get(updates))
        worker = trial.temporary_state.ray_actor
        if not worker or result["done"]:
            return
        # An actor runs one caller's calls in order, so these land before Tune's next step.
        if pruned := self.searcher.pruned(trial.trial_id):
            worker.drop.remote(pruned)
        if self.searcher.should_pause(trial.trial_id):
            worker.pause.remote()


class NewestFirst(FIFOScheduler):
    """Gives a freed worker to the newest pack. The oldest may have a worker starting, which Tune would cancel."""

    KEPT = 64

    def choose_trial_to_run(self, tune_controller: Any) -> TuneTrial | None:
        if len(tune_controller.get_trials()) - len(tune_controller.get_live_trials()) > 2 * self.KEPT:
            self._forget_old_packs(tune_controller)
        pending = [trial for trial in tune_controller.get_live_trials() if trial.status == TuneTrial.PENDING]
        return max(pending, key=lambda trial: int(trial.experiment_tag.partition("_")[0]), default=None)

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


class GiveUpWaiting(tune.Stopper):
    """Ends the run if workers have not paused soon after an interrupt."""

    def __init__(self, interrupt: Interrupt) -> None:
        self.interrupt = interrupt

    def __call__(self, trial_id: str, result: dict) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.interrupt.overdue or self.interrupt.halt_overdue
