"""A consistent copy of a store that is in use, made beside it from hard links. Prints the copy's folder."""

import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from study.storage.store import LOG, Store
from study.tracking.artifact_paths import point_artifacts_here
from study.tracking.mirror_index import MirrorIndex

MANIFEST = ".fetched"
"""The file that holds the length of each study's log."""
CARRIED = ("checkpoints/*.safetensors", "attacks/*", "models/trial-*/**/*", "output/*", "optuna.journal")
GROWING = (".journal", ".log")
"""Files with these endings are appended to, so a link to one would not stand still."""


def snapshot(store: Store) -> Path:
    """Each part is copied before what it relies on: MLflow and resume states, then logs, then checkpoints."""
    copy = Store(Path(tempfile.mkdtemp(prefix=".snapshot-", dir=store.root)), embedded=True)
    if store.database.exists():
        with (
            closing(sqlite3.connect(store.database, timeout=60)) as ours,
            closing(sqlite3.connect(copy.database)) as new,
        ):
            ours.backup(new)
        point_artifacts_here(copy, served_too=True)
        _link(store.artifacts, copy.artifacts, "**/*")
    _link(store.root, copy.root, "audit-*.html")
    lengths = {}
    for name in store.studies():
        folder, target = store.root / name, copy.root / name
        target.mkdir()
        with suppress(FileNotFoundError):
            shutil.copy(MirrorIndex.path(store, folder), MirrorIndex.path(copy, target))
        _link(folder, target, "checkpoints/*.resume")
        log = (folder / LOG).read_bytes()
        lengths[name] = (target / LOG).write_bytes(log[: log.rfind(b"\n") + 1])
        for pattern in CARRIED:
            _link(folder, target, pattern)
    (copy.root / MANIFEST).write_text(json.dumps(lengths))
    return copy.root


def _link(source: Path, target: Path, pattern: str) -> None:
    for file in source.glob(pattern):
        if file.is_file() and not file.name.endswith(".partial"):
            link = target / file.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # a resume state that has just been dropped
                if file.suffix in GROWING:
                    shutil.copy(file, link)
                else:
                    os.link(file, link)


if __name__ == "__main__":
    print(snapshot(Store(Path(os.environ["STUDY_STORE"]))))
