"""MLflow's database holds absolute artifact paths, which go stale when a store is moved or copied."""

import re
import sqlite3
from contextlib import closing, suppress

from study.storage.store import Store

COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def point_artifacts_here(store: Store, served_too: bool = False) -> None:
    """Correct the paths. With `served_too`, also those that were reached through the server of a cluster's head."""
    if not store.database.exists():
        return
    here = store.artifacts.as_uri()
    root = rf"file://.*/{store.artifacts.name}(?=/)"
    if served_too:
        root += "|mlflow-artifacts:"
    # A read-only database keeps its old paths, and a damaged one must not keep back the answer.
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(store.database, timeout=30)) as database, database:
        locations = database.execute("SELECT artifact_location FROM experiments").fetchall()
        matches = [re.match(root, location or "") for (location,) in locations]
        for old in {match[0] for match in matches if match} - {here}:
            for table, columns in COLUMNS.items():
                for column in columns:
                    database.execute(
                        f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old) + 1) = :old || '/'",
                        {"here": here, "old": old},
                    )
