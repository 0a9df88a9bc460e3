"""The searcher through which Ray Tune runs a schedule."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.tune.search import Searcher

from study.analysis.failures import with_output_named
from study.base.interrupt import Interrupt
from study.execution.deaths import Death, diagnose
from study.execution.output import OutputFiles, output_name
from study.execution.progress import Progress
from study.execution.watchdog import Watch
from study.execution.workers import Workers
from study.scheduling.crowding import Crowding
from study.scheduling.pruning import Pruner, is_pruned
from study.scheduling.retries import RetryCounter
from study.scheduling.schedule import Schedule
from study.storage.records import Record
from study.storage.store import cannot_write
from trainables.training.messages import Assignment, Update
from trainables.training.recorder import Remains


@dataclass
class RunningPack:
    records: list[Record]
    errors: dict[int, str] = field(default_factory=dict)
    """The error that each of its trials has raised, by trial."""
    watch: Watch | None = None
    """None until its worker has first answered."""
    crowd: int = 1
    """The most packs that have run at once since it began."""
    reuses_worker: bool = False
    retires_worker: bool = False
    has_saved: bool = False

    @property
    def unfinished(self) -> list[Record]:
        return [record for record in self.records if record.state == "unfinished"]


class PackSearcher(Searcher):
    """Hands Tune the schedule's trials, in packs, as workers are there to take them."""

    def __init__(self, schedule: Schedule, workers: Workers, progress: Progress, interrupt: Interrupt) -> None:
        super().__init__()
        self.schedule, self.ledger = schedule, schedule.ledger
        self.workers, self.progress, self.interrupt = workers, progress, interrupt
        self.packs: dict[str, RunningPack] = {}
        self.retries, self.crowding = RetryCounter(), Crowding()
        self.outputs = OutputFiles(self.ledger.folder)
        self.pruner = Pruner(self.ledger) if schedule.search.prunes else None
        self.any_works = any(
            record.settled and not record.slot.configuration.baseline for record in self.ledger.records
        )

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its hooks for a resume of its own, which we do not use.

    def suggest(self, trial_id: str) -> Any:
        with self._halting_if_unwritable():
            if self.interrupt.stopping:
                return Searcher.FINISHED
            self.schedule.advance()
            if not (self.schedule.startable or self.schedule.running):
                self.workers.request_slots(0)
                return Searcher.FINISHED
            free = self.workers.request_slots(self.schedule.startable + len(self.crowding.held)) - len(self.packs)
            if free > 0 and (records := self._next_pack(free)) is not None:
                self._begin(trial_id, records)
                return {"pack": ray.put([self._brief(record) for record in records])}
        return None

    def _next_pack(self, free: int) -> list[Record] | None:
        running = [record for pack in self.packs.values() for record in pack.records]
        if not self.crowding.has_room(running, len(self.packs)):
            return None
        if self.schedule.startable:
            even_share = math.ceil(self.schedule.startable / free)
            return self.schedule.take_pack(min(self.schedule.pack_limit(bool(self.workers.gpus)), even_share))
        if self.crowding.held:
            if not self.crowding.has_room([self.crowding.held[0]], len(self.packs)):
                return None
            self.schedule.release(self.crowding.held.popleft(), again=True)
            return self.schedule.take_pack(1)
        # Without an empty pack, Tune would shut an idle worker down just before the next trials need it.
        return [] if self.schedule.expects_more and self.workers.keeps_warm else None

    def _begin(self, trial_id: str, records: list[Record]) -> None:
        self.packs[trial_id] = RunningPack(records)
        for pack in self.packs.values():
            pack.crowd = max(pack.crowd, len(self.packs))
        for record in records:
            self.outputs.begin(record)

    def should_pause(self, pack: RunningPack) -> bool:
        """An empty pack gives its worker up as soon as there is work for it, or none can come."""
        if not pack.records and (self.schedule.startable or self.crowding.held or not self.schedule.expects_more):
            return True
        return self.interrupt.stopping

    def should_retire(self, pack: RunningPack) -> bool:
        """Whether to end the pack's worker. A held trial must not inherit what earlier ones left in its memory."""
        return pack.retires_worker or (bool(self.crowding.held) and not self.schedule.startable)

    def receive(self, pack: RunningPack, updates: list[Update]) -> None:
        for update in updates:
            record = self.ledger.records[update.trial]
            if record.state == "pruned":
                continue
            if update.state == "failed":  # whether it is final is decided when its pack ends
                pack.errors[update.trial] = update.error or ""
                update = replace(update, state="unfinished", error=None)
            elif update.state != "unfinished":
                self.any_works |= not record.slot.configuration.baseline
            if update.checkpoint:
                pack.has_saved = True
                self.retries.forgive(update.trial)
            self._record(update)
            if self.pruner and record.state == "unfinished" and self._hopeless(self.pruner, record, update):
                self._record(Update(trial=update.trial, state="pruned", seconds=update.seconds))

    def _hopeless(self, pruner: Pruner, record: Record, update: Update) -> bool:
        if update.rung and update.rung[0] in record.rungs:
            return pruner.condemns(record, update.rung[0])
        return record.slot.stage == "search" and is_pruned(self.ledger, record.slot.configuration)

    def keep_output(self, records: list[Record], output: bytes) -> None:
        with self._halting_if_unwritable():
            for record in records:
                self.outputs.append(record, output)

    def look_for_hangs(self) -> None:
        for pack in self.packs.values():
            if pack.watch:
                if output := pack.watch.tick():
                    self.keep_output(pack.unfinished, output)
                if warning := pack.watch.take_warning():
                    self.progress.name_silent(pack.unfinished, warning)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if not error and trial_id in self.packs:  # Tune tells only callbacks what the error was.
            self._end(self.packs.pop(trial_id), None)

    def on_death(self, trial_id: str, rays_error: str) -> None:
        if (pack := self.packs.pop(trial_id, None)) is None:
            return
        remains = pack.watch.remains() if pack.watch else Remains(b"", "", kernel_killed=False)
        death = diagnose(rays_error, remains, pack.watch.hang if pack.watch else None)
        self.keep_output(pack.unfinished, remains.output + remains.stacks.encode(errors="replace"))
        if death.kind == "memory":  # Any of the others may be the one that holds it.
            for other in self.packs.values():
                other.retires_worker = True
        self._end(pack, death)

    def _end(self, pack: RunningPack, death: Death | None) -> None:
        for record in pack.records:
            if record.state == "unfinished" and not self.interrupt.stopping:
                if self._may_be_crowded_out(record, pack, death):
                    self.crowding.hold(record, pack.crowd)
                    continue
                # One more try would only be one more wait, or fill the memory once more.
                if (death and death.kind in ("hang", "memory")) or self.retries.is_last(record.trial):
                    self._fail(record, pack.errors.get(record.trial), death or Death("unknown"))
            with self._halting_if_unwritable():
                self.schedule.release(record, again=record.state == "unfinished")
                if not self.interrupt.stopping:
                    self.schedule.advance()
            if self.pruner:
                self.pruner.note(record)
            if record.state == "failed" and not self.any_works:
                self._stop_if_hopeless(record)

    def _may_be_crowded_out(self, record: Record, pack: RunningPack, death: Death | None) -> bool:
        """Memory is a trial's own fault only on a second try, alone in a new worker, that has saved no progress."""
        if death is None or death.kind != "memory":
            return False
        alone = pack.crowd == 1 and len(pack.records) == 1 and not pack.reuses_worker
        return not (alone and self.crowding.was_held(record)) or pack.has_saved

    def _fail(self, record: Record, raised: str | None, death: Death) -> None:
        error = raised or death.error(record.slot.configuration.params)
        if not raised:  # An exception has printed itself.
            self.keep_output([record], error.encode(errors="replace"))
        self._record(
            Update(trial=record.trial, state="failed", error=with_output_named(error, output_name(record.trial)))
        )
        self.progress.name_failed(record, self.outputs.path(record))
        if death.kind == "hang":  # so that the arms which work do not wait behind this one's other trials
            self.schedule.put_last({record.slot.configuration.arm})

    def _stop_if_hopeless(self, failed: Record) -> None:
        self.retries.note_failure(failed)
        self.schedule.put_last(self.retries.failed_arms)
        if self.retries.hopeless(self.schedule.search.arms) and self.schedule.startable:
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
            params=self.schedule.plan.methods[slot.configuration.method].upgraded(slot.configuration.params),
            seed=slot.seed,
            score_test=slot.stage == "confirm",
            objective=self.schedule.plan.objective,
            prunable=self.pruner is not None and (slot.round, slot.seed) == (0, 0),
            compile_from=self.schedule.plan.compile_from(slot.configuration, on_gpu=bool(self.workers.gpus)),
        )
        return assignment, resume.read_bytes() if resume.exists() else None
