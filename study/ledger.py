"""A study's record: an append-only log and the checkpoints. Everything else is derived from it."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from study.analysis.table import Audit
from study.records import Configuration, Record, Slot
from study.store import LOG, unwritable
from trainables.errors import BadInput
from trainables.files import write_atomically
from trainables.messages import Point, Update, now_ms

FORMAT = 1


class Ledger:
    """The log, replayed. Anyone may read it at any time; only the holder of `writing` appends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / LOG
        self.study: dict[str, Any] = {}
        self.launches: list[dict[str, Any]] = []
        self.rounds: list[list[str]] = []
        """The configurations that each round confirms, the winner first."""
        self.records: list[Record] = []
        self.by_key: dict[tuple[str, int, int], Record] = {}
        self.configurations: dict[str, Configuration] = {}
        self.audits: dict[int, Audit] = {}
        """The last of each audited trial, the latest last."""
        self.attacks = folder / "attacks"
        self._offset = 0
        self._failure: OSError | None = None
        self.catch_up()

    def checkpoint(self, trial: int) -> Path:
        return self.folder / "checkpoints" / f"trial-{trial}.safetensors"

    def best_checkpoint(self, trial: int) -> Path | None:
        """Of the epoch with the best validation score."""
        record = self.records[trial]
        if record.best_epoch is None:
            return None
        ended_there = record.state == "complete" and record.best_epoch == record.curve[-1].epoch
        return self.checkpoint(trial) if ended_there else self._earlier_best(trial)

    def _earlier_best(self, trial: int) -> Path:
        return self.folder / "checkpoints" / f"trial-{trial}-best.safetensors"

    def resume_state(self, trial: int) -> Path:
        return self.folder / "checkpoints" / f"trial-{trial}.resume"

    def catch_up(self) -> None:
        """Read what was appended since the last call. A line still being written, or torn by a crash, is left."""
        if not os.path.isfile(self.log):  # noqa: PTH113  (Path.is_file raises where the folder is unreadable)
            return
        with self.log.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                try:
                    event = json.loads(line)
                except ValueError as error:
                    raise BadInput(f"{self.log} is damaged at byte {self._offset}; restore it from a copy") from error
                self._apply(event)
                self._offset += len(line)

    def require_definition(self, definition: dict[str, str]) -> None:
        """Refuse to mix trials that were run on other terms."""
        before = self.study.get("definition", definition)
        changed = [key for key in before | definition if before.get(key) != definition.get(key)]
        if changed:
            changes = "; ".join(
                f"{key} was {before.get(key, 'unset')}, now {definition.get(key, 'unset')}" for key in changed
            )
            raise BadInput(
                f"the study '{self.folder.name}' was launched differently ({changes}); choose another --name"
            )

    @contextmanager
    def writing(self, definition: dict[str, str]) -> Iterator[None]:
        """Become the study's one driver, and create the study if it is new."""
        with ExitStack() as stack:
            try:
                (self.folder / "checkpoints").mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / ".lock", blocking=False))
                self.catch_up()
                self.require_definition(definition)
                self._file = stack.enter_context(self.log.open("ab", buffering=0))
            except Timeout as error:
                raise BadInput(f"the study '{self.folder.name}' is running; wait, or choose another --name") from error
            except OSError as error:
                raise unwritable(self.folder, error) from error
            if self.log.stat().st_size > self._offset:
                self._file.truncate(self._offset)
            for leftover in [*self.folder.glob(".*.partial"), *self.folder.glob("[cm]*/.*.partial")]:
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink(missing_ok=True)
            for record in self.records:
                self._drop_unneeded(record)
            try:
                if not self.study:
                    self.append("study", format=FORMAT, id=uuid.uuid4().hex, definition=definition)
            except OSError as error:
                raise unwritable(self.folder, error) from error
            yield

    def append(self, event: str, *, durable: bool = True, **content: Any) -> None:
        line = json.dumps({"event": event, "time_ms": now_ms(), **content}).encode() + b"\n"
        if self._failure:  # a later line must not stand after a lost one
            raise self._failure
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
            if durable:
                os.fsync(self._file.fileno())
        except OSError as error:
            self._failure = error
            raise
        self._apply(json.loads(line))
        self._offset += len(line)

    def start(self, slot: Slot) -> Record:
        """Record a new attempt at a trial, and the trial itself if this is its first."""
        if slot.key not in self.by_key:
            self.append("trial", durable=False, trial=len(self.records), **asdict(slot))
        record = self.by_key[slot.key]
        self.append("attempt", durable=False, trial=record.trial)
        return record

    def update(self, update: Update) -> None:
        """Order matters: a result never precedes its checkpoint, nor a resume state the curve that it covers."""
        try:
            self._update(update)
        except OSError as error:
            self._failure = error
            raise

    def _update(self, update: Update) -> None:
        ended = update.state != "unfinished"
        if update.best:
            write_atomically(self._earlier_best(update.trial), update.best)
        if update.checkpoint and ended:
            write_atomically(self.checkpoint(update.trial), update.checkpoint)
        if update.points or update.checkpoint or ended:
            keys = ("trial", "state", "precision", "compiled", "seconds", "points", "best_epoch", "error", "rung")
            content = {key: getattr(update, key) for key in keys}
            self.append("update", durable=ended or bool(update.checkpoint), **content)
        if update.checkpoint and not ended:
            write_atomically(self.resume_state(update.trial), update.checkpoint)
        self._drop_unneeded(self.records[update.trial])

    def _drop_unneeded(self, record: Record) -> None:
        if record.settled:
            self.resume_state(record.trial).unlink(missing_ok=True)
            if self.best_checkpoint(record.trial) != self._earlier_best(record.trial):
                self._earlier_best(record.trial).unlink(missing_ok=True)

    def _apply(self, event: dict[str, Any]) -> None:
        match event["event"]:
            case "study":
                if event["format"] > FORMAT:
                    raise BadInput(f"{self.log} was written by a newer release; upgrade to open it")
                self.study = event
            case "launch":
                self.launches.append(event)
            case "round":
                self.rounds.append(event["configurations"])
            case "trial":
                configuration = Configuration(**event["configuration"])
                configuration = self.configurations.setdefault(configuration.name, configuration)
                record = Record(event["trial"], Slot(configuration, event["round"], event["seed"]), event["time_ms"])
                self.records.append(record)
                self.by_key[record.slot.key] = record
            case "attempt":
                record = self.records[event["trial"]]
                record.attempts, record.launch = record.attempts + 1, len(self.launches) - 1
                record.state, record.error, record.ended_ms = "unfinished", None, None
                record.code_versions.add(self.launches[-1]["code_version"])
            case "audit":
                audit = Audit(**event["audit"])
                self.audits.pop(audit.trial, None)
                self.audits[audit.trial] = audit
                record, scores = self.records[audit.trial], {"test/worst_case_accuracy": audit.worst_case}
                record.metrics = record.metrics | scores
                record.curve.append(Point(record.curve[-1].epoch, event["time_ms"], scores))
            case "update":
                self._apply_update(self.records[event["trial"]], event)

    @staticmethod
    def _apply_update(record: Record, event: dict[str, Any]) -> None:
        points = [Point(*point) for point in event["points"]]
        # A resumed trial repeats the epochs after its checkpoint; the first report of each stands.
        logged = record.curve[-1].epoch if record.curve else 0
        record.curve += [point for point in points if point.epoch > logged]
        record.state, record.error, record.seconds = event["state"], event["error"], event["seconds"]
        record.best_epoch = event["best_epoch"] or record.best_epoch
        if event["precision"]:
            record.precisions.add(event["precision"])
        record.compiled |= event.get("compiled", False)
        if record.state != "unfinished":
            record.ended_ms = event["time_ms"]
        if event.get("rung"):
            record.rungs.setdefault(*event["rung"])
        if record.settled and record.state != "pruned":
            record.metrics = points[-1].metrics
            if points[-1].epoch <= logged:
                record.curve.append(points[-1]._replace(epoch=logged + 1))


def launched_ledger(folder: Path) -> Ledger:
    if not (ledger := Ledger(folder)).launches:
        raise BadInput(f"the study '{folder.name}' has recorded nothing yet; launch it first")
    return ledger
