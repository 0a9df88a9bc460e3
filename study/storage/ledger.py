"""A study's record: an append-only log and the checkpoints. Everything else is derived from it."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from study.analysis.definition import Definition
from study.storage.history import FORMAT, History
from study.storage.records import Record, Slot
from study.storage.store import LOG, unwritable
from trainables.errors import BadInput
from trainables.files import write_atomically
from trainables.training.messages import Update, now_ms


class Ledger(History):
    """The log, replayed. Anyone may read it at any time; only the holder of `writing` appends."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.log = folder / LOG
        self.attacks = folder / "attacks"
        self.damaged_lines: list[int] = []
        """The numbers of the lines that could not be read, and that no launch has made up for since."""
        self.lines = 0
        """How many have been read or written."""
        self._offset = 0
        self._failure: OSError | None = None
        self.catch_up()

    def checkpoint(self, trial: int) -> Path:
        return self.folder / "checkpoints" / f"trial-{trial}.safetensors"

    def best_checkpoint(self, trial: int) -> Path | None:
        """Return the checkpoint of the epoch with the best validation score."""
        record = self.records[trial]
        if record.best_epoch is None:
            return None
        if record.slot.configuration.params.get("score_at") == "best":  # The trial ends on that epoch's weights.
            return self.checkpoint(trial) if record.state == "complete" else None
        ended_there = record.state == "complete" and record.best_epoch == record.curve[-1].epoch
        return self.checkpoint(trial) if ended_there else self._earlier_best(trial)

    def _earlier_best(self, trial: int) -> Path:
        return self.folder / "checkpoints" / f"trial-{trial}-best.safetensors"

    def resume_state(self, trial: int) -> Path:
        return self.folder / "checkpoints" / f"trial-{trial}.resume"

    def holds_own_checkpoint(self, record: Record) -> bool:
        """Whether the file that has a complete trial's number is the one that the trial wrote."""
        return is_whole(self.checkpoint(record.trial)) and _was_written_by(record, self.checkpoint(record.trial))

    def catch_up(self) -> None:
        """Read what was appended since the last call. A line still being written, or torn by a crash, is left."""
        if not os.path.isfile(self.log):  # noqa: PTH113  (Path.is_file raises where the folder is unreadable)
            return
        with self.log.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset, self.lines = self._offset + len(line), self.lines + 1
                if line.strip():
                    self._read_line(line)

    def _read_line(self, line: bytes) -> None:
        """A damaged line is passed over and stays in the file. A trial that it held a result of is trained again."""
        try:
            event = json.loads(line)
            self.apply(event)
            if event["event"] == "mended":
                self.damaged_lines = []
        except BadInput as error:
            raise BadInput(f"cannot read {self.log}: {error}") from error
        except ValueError, LookupError, TypeError, AttributeError:
            self.damaged_lines.append(self.lines)
        if not self.id:
            raise BadInput(
                f"line {self.lines} of {self.log}, which says what the study is, is damaged; "
                "restore it from a copy, or choose another --name"
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Become the study's one driver."""
        with ExitStack() as stack:
            try:
                (self.folder / "checkpoints").mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / ".lock", blocking=False))
                self.catch_up()
                self._file = stack.enter_context(self.log.open("ab", buffering=0))
            except Timeout as error:
                raise BadInput(f"the study '{self.folder.name}' is running; wait, or choose another --name") from error
            except OSError as error:
                raise unwritable(self.folder, error) from error
            if self.log.stat().st_size > self._offset:
                self._file.truncate(self._offset)
            for leftover in [*self.folder.glob(".*.partial"), *self.folder.glob("[cm]*/.*.partial")]:
                if leftover.is_dir():
                    shutil.rmtree(leftover)
                else:
                    leftover.unlink(missing_ok=True)
            for record in self.records:
                self._drop_unneeded(record)
                if not _was_written_by(record, self.resume_state(record.trial)):
                    self.resume_state(record.trial).unlink(missing_ok=True)
            yield

    def define(self, definition: Definition) -> None:
        """Create the study, or store its definition as an upgrade or a mended method has changed it."""
        if not self.id or self.format < FORMAT or self.definition.in_words() != definition.in_words():
            self.append("study", format=FORMAT, id=self.id or uuid.uuid4().hex, definition=definition.to_json())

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
        self.apply(json.loads(line))
        self._offset, self.lines = self._offset + len(line), self.lines + 1

    def start(self, slot: Slot) -> Record:
        """Record a new attempt at a trial, and the trial itself if this is its first."""
        if slot.key not in self.by_key:
            self._delete_files(len(self.records))  # A log that was deleted or replaced leaves its files behind.
            self.append("trial", durable=False, trial=len(self.records), **asdict(slot))
        record = self.by_key[slot.key]
        self.append("attempt", durable=False, trial=record.trial)
        return record

    def discard(self, trial: int) -> None:
        """Forget a trial's results, so that it is trained again from its first step."""
        self.append("discard", trial=trial)
        self._delete_files(trial)

    def note_mended(self) -> None:
        """Record that all which the damaged lines took has been done again."""
        if self.damaged_lines:
            self.append("mended")
            self.damaged_lines = []

    def _delete_files(self, trial: int) -> None:
        for file in (self.checkpoint(trial), self._earlier_best(trial), self.resume_state(trial)):
            file.unlink(missing_ok=True)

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
            content["digest"] = _digest(update.checkpoint) if update.checkpoint else None
            if update.per_image:
                content["per_image"] = update.per_image
            self.append("update", durable=ended or bool(update.checkpoint), **content)
        if update.checkpoint and not ended:
            write_atomically(self.resume_state(update.trial), update.checkpoint)
        self._drop_unneeded(self.records[update.trial])

    def _drop_unneeded(self, record: Record) -> None:
        if record.settled:
            self.resume_state(record.trial).unlink(missing_ok=True)
            if self.best_checkpoint(record.trial) != self._earlier_best(record.trial):
                self._earlier_best(record.trial).unlink(missing_ok=True)


def is_whole(checkpoint: str | Path) -> bool:
    """Whether the file is there and as long as its header says."""
    try:
        with safe_open(checkpoint, "numpy"):
            return True
    except OSError, SafetensorError:
        return False


def _was_written_by(record: Record, file: Path) -> bool:
    return file.is_file() and (record.has_unknown_checkpoints or _digest(file.read_bytes()) in record.digests)


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


def launched_ledger(folder: Path) -> Ledger:
    if not (ledger := Ledger(folder)).launches:
        raise BadInput(f"the study '{folder.name}' has recorded nothing yet; launch it first")
    return ledger
