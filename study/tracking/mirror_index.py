"""Where a study is in one MLflow, kept in a file so that the results table can be rebuilt without asking."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from study.storage.store import IMPATIENT, MLFLOW_ENVIRONMENT, TRACKING_VARIABLE, Store
from trainables.files import write_atomically

if TYPE_CHECKING:
    from study.storage.ledger import Ledger
    from study.storage.records import Record


class Extent(NamedTuple):
    """The part of a trial that a run holds. Its times tell it from another training under the same number."""

    started_ms: int
    points: int
    last_point_ms: int

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.started_ms, len(record.curve), record.curve[-1].time_ms if record.curve else 0)

    def leads_to(self, record: Record) -> bool:
        """Whether the record ends with this part, or goes on from it."""
        if self.started_ms != record.started_ms or self.points > len(record.curve):
            return False
        return self.points == 0 or record.curve[self.points - 1].time_ms == self.last_point_ms


@dataclass
class MirrorIndex:
    """The file may have been copied or left behind, so it names what it describes, and is checked when it is read."""

    study_id: str | None = None
    study_name: str | None = None
    experiment: str | None = None
    experiment_name: str | None = None
    experiment_created_ms: int | None = None
    runs: dict[int, str] = field(default_factory=dict)
    extents: dict[int, Extent] = field(default_factory=dict)
    model: str | None = None
    """The URI of the registered winner."""
    model_trial: int | None = None
    """The trial that this URI serves."""
    notice: str | None = None
    """What the user must be told about the registry."""

    @staticmethod
    def path(store: Store, folder: Path) -> Path:
        if store.is_embedded:
            return folder / "mlflow-runs.json"
        return folder / f"mlflow-runs-{sha256((store.server_url or store.tracking_uri).encode()).hexdigest()[:8]}.json"

    @classmethod
    def read(cls, store: Store, folder: Path) -> Self:
        """From the file, or else from MLflow. It is empty where neither knows the study. Writes nothing."""
        from study.storage.ledger import Ledger

        ledger = Ledger(folder)
        return cls.saved(store, ledger) or cls.look_up(store, ledger) or cls()

    @classmethod
    def saved(cls, store: Store, ledger: Ledger) -> Self | None:
        """None if the file is missing or damaged, or describes another study or another store's database."""
        try:
            index = cls._parse(cls.path(store, ledger.folder).read_bytes(), ledger)
        except OSError, ValueError, LookupError, TypeError, AttributeError:
            return None
        if (index.study_id, index.study_name) != (ledger.id, ledger.folder.name):
            return None
        if store.is_embedded and not index._is_in(store.database):
            return None
        return index

    @classmethod
    def look_up(cls, store: Store, ledger: Ledger) -> Self | None:
        """Ask MLflow, in a process of its own so that its settings and its messages stay out of ours."""
        if store.sqlite_file and not store.sqlite_file.exists():
            return None
        environment = IMPATIENT | dict(os.environ) | MLFLOW_ENVIRONMENT
        environment[TRACKING_VARIABLE] = store.uri_with_credentials
        command = [sys.executable, "-m", "study.tracking.lookup", str(ledger.folder)]
        found = subprocess.run(command, env=environment, capture_output=True)
        if found.returncode != 0:
            return None
        return cls._parse(found.stdout.splitlines()[-1], ledger)

    @classmethod
    def _parse(cls, content: bytes, ledger: Ledger) -> Self:
        """Leaves out the runs of trials that the ledger has since lost or trained again."""
        saved = json.loads(content)
        runs, extents = saved.pop("runs"), saved.pop("extents")
        index = cls(**saved)
        for record in ledger.records:
            key = str(record.trial)
            if key in runs and (extent := Extent(*extents[key])).leads_to(record):
                index.runs[record.trial], index.extents[record.trial] = runs[key], extent
        if index.model_trial not in index.runs:
            index.model = index.model_trial = None
        return index

    def _is_in(self, database: Path) -> bool:
        """Every store numbers its experiments from 1, so the number alone would match another study's."""
        query = "SELECT name, creation_time FROM experiments WHERE experiment_id = ?"
        try:
            with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=30)) as connection:
                found = connection.execute(query, [self.experiment]).fetchone()
        except sqlite3.DatabaseError:
            return False
        return found == (self.experiment_name, self.experiment_created_ms)

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    def write(self, store: Store, folder: Path) -> None:
        write_atomically(self.path(store, folder), self.as_json().encode())
