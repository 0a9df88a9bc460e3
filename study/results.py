"""The results table: one row per trial, derived from the ledger."""

import io
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from study.analysis.table import About, Row, Table
from study.ledger import Ledger, Record
from trainables.files import write_atomically

COLUMNS = {
    "trial": "int64",
    "stage": "string",
    "round": "int64",
    "state": "string",
    "arm": "string",
    "configuration": "string",
    "baseline": "bool",
    "method": "string",
    "alias": "string",
    "seed": "int64",
    "mlflow_run_id": "string",
    "checkpoint": "string",
    "seconds": "float64",
    "precision": "string",
    "code_version": "string",
    "error": "string",
}


def row(ledger: Ledger, record: Record) -> Row:
    slot, configuration = record.slot, record.slot.configuration
    return {
        "trial": record.trial,
        "stage": slot.stage,
        "round": slot.round,
        "state": record.state,
        "arm": configuration.arm,
        "configuration": configuration.name,
        "baseline": configuration.baseline,
        "method": configuration.method,
        "alias": configuration.alias,
        "seed": slot.seed,
        "checkpoint": str(ledger.checkpoint(record.trial)) if record.state == "complete" else None,
        "seconds": record.seconds,
        "precision": " ".join(sorted(record.precisions)) or None,
        "code_version": " ".join(sorted(record.code_versions)) or None,
        "error": record.error,
        **configuration.params,
        **record.metrics,
    }


def results_table(ledger: Ledger) -> Table:
    definition, launch = ledger.study["definition"], ledger.launches[-1]
    about = About(
        study=ledger.folder.name,
        question=launch["question"],
        scale=definition["scale"],
        data=definition["data"],
        objective=definition["objective"],
        axis=list(launch["axis"]),
        sampled=any(c.sampled and c.arm == c.name for c in ledger.configurations.values()),
        fitted=list(dict.fromkeys(c.arm for c in ledger.configurations.values() if c.sampled and c.arm != c.name)),
        search_trials=launch["search_trials"],
        confirm_seeds=max(earlier["confirm_seeds"] for earlier in ledger.launches),
        confirm_all=launch["confirm_all"],
        eigenvalues=launch["eigenvalues"],
        rounds=ledger.rounds,
        definition=definition,
        commands=list(dict.fromkeys(earlier["command"] for earlier in ledger.launches)),
        versions=launch["versions"],
    )
    return Table(about, [row(ledger, record) for record in ledger.records])


def write_parquet(table: Table, run_ids: Mapping[int, str], folder: Path) -> Path:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [row | {"mlflow_run_id": run_ids.get(row["trial"])} for row in table.rows]
    others = sorted({key for row in rows for key in row} - COLUMNS.keys(), key=lambda key: ("/" in key, key))
    columns = {key: pa.array([row.get(key) for row in rows], COLUMNS.get(key)) for key in (*COLUMNS, *others)}
    content = io.BytesIO()
    pq.write_table(pa.table(columns, metadata={"study": json.dumps(asdict(table.about))}), content)
    write_atomically(folder / "trials.parquet", content.getvalue())
    return folder / "trials.parquet"
