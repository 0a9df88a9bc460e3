"""The results table: one row per trial, derived from the ledger."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.analysis.phrases import command
from study.analysis.table import About, Dimension, Row, Table
from study.ledger import Ledger
from study.records import Record
from trainables.files import write_atomically

if TYPE_CHECKING:
    import pyarrow as pa

PARQUET = "trials.parquet"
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
    "best_checkpoint": "string",
    "best_epoch": "int64",
    "seconds": "float64",
    "precision": "string",
    "compiled": "bool",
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
        "best_checkpoint": str(best) if (best := ledger.best_checkpoint(record.trial)) else None,
        "best_epoch": record.best_epoch,
        "seconds": record.seconds,
        "precision": " ".join(sorted(record.precisions)) or None,
        "compiled": record.compiled,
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
        space=_dimensions(ledger.launches),
        sampled=any(c.from_range for c in ledger.configurations.values()),
        fitted=list(dict.fromkeys(c.arm for c in ledger.configurations.values() if c.sampled and not c.from_range)),
        search_trials=launch["search_trials"],
        confirm_seeds=max(earlier["confirm_seeds"] for earlier in ledger.launches),
        confirm_all=launch["confirm_all"],
        eigenvalues=launch["eigenvalues"],
        rounds=ledger.rounds,
        audits=list(ledger.audits.values()),
        classes=launch["classes"],
        definition=definition,
        commands=list(dict.fromkeys(command(earlier["options"]) for earlier in ledger.launches)),
        options=launch["options"],
        sweep_file=launch["sweep_file"],
        versions=launch["versions"] | {"commit": launch["commit"], "code version": launch["code_version"]},
    )
    return Table(about, [row(ledger, r) for r in ledger.records], {r.trial: r.curve for r in ledger.records})


def _dimensions(launches: list[dict[str, Any]]) -> dict[str, Dimension]:
    """The union of what the launches asked for, from Optuna's JSON."""
    asked = defaultdict(list)
    for launch in launches:
        for key, text in (launch["axis"] | launch["nuisance"]).items():
            asked[key].append(json.loads(text)["attributes"])
    dimensions = {}
    for key, choices in asked.items():
        values = sorted({value for c in choices for value in c.get("choices") or (c["low"], c["high"])})
        ranges = [choice for choice in choices if "low" in choice]
        least, most = launches[-1]["limits"].get(key, (-math.inf, math.inf))
        log = bool(ranges) and all(choice["log"] for choice in ranges) and values[0] > 0
        dimensions[key] = Dimension(
            values=[] if ranges else values, low=values[0], high=values[-1], log=log, least=least, most=most
        )
    return dimensions


def as_arrow(table: Table, run_ids: Mapping[int, str]) -> "pa.Table":
    import pyarrow as pa

    rows = [row | {"mlflow_run_id": run_ids.get(row["trial"])} for row in table.rows]
    others = sorted({key for row in rows for key in row} - COLUMNS.keys(), key=lambda key: ("/" in key, key))
    columns = {key: pa.array([row.get(key) for row in rows], COLUMNS.get(key)) for key in (*COLUMNS, *others)}
    return pa.table(columns, metadata={"study": json.dumps(asdict(table.about))})


def write_parquet(table: Table, run_ids: Mapping[int, str], folder: Path) -> Path:
    import pyarrow.parquet as pq

    pq.write_table(as_arrow(table, run_ids), content := io.BytesIO())
    write_atomically(folder / PARQUET, content.getvalue())
    return folder / PARQUET
