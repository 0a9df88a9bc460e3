"""The results table: one row per trial, derived from the ledger."""

import io
import json
import math
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.analysis.definition import Definition, Dimension
from study.analysis.race import DEVIATION, ESTIMATE, RaceResult
from study.analysis.table import About, Extension, Row, Table
from study.base.text import command, format_value, in_order
from study.storage.history import Outcome
from study.storage.ledger import Ledger, is_whole
from study.storage.records import Launch, Record
from trainables.chance import is_at_chance
from trainables.files import write_atomically

if TYPE_CHECKING:
    import pyarrow as pa

PARQUET = "trials.parquet"
COLUMNS = {
    "trial": "int64",
    "stage": "string",
    "round": "int64",
    "state": "string",
    "counted": "bool",
    "at_chance": "bool",
    "arm": "string",
    "configuration": "string",
    "varied": None,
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
        "counted": ledger.counts(record),
        "at_chance": _is_at_chance(ledger, record),
        "arm": configuration.arm,
        "configuration": configuration.name,
        "varied": configuration.varied,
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


def estimated(cells: Row, race: RaceResult | None) -> Row:
    """Return a search trial's row with what the race believes of its configuration."""
    if race is None or cells["stage"] != "search" or cells["configuration"] not in race.estimates:
        return cells
    estimate = race.estimates[cells["configuration"]]
    return cells | {ESTIMATE: estimate.score, DEVIATION: estimate.deviation}


def _is_at_chance(ledger: Ledger, record: Record) -> bool:
    if record.state != "complete" or not ledger.definition.objective.attacked:
        return False
    return is_at_chance(record.metrics["val/clean_accuracy"], ledger.val_images, ledger.val_commonest)


def results_table(ledger: Ledger) -> Table:
    """The study as it is, or while an extension is unfinished, as it was when it last had all its trials."""
    outcomes = ledger.outcomes
    shown = next((outcome for outcome in reversed(outcomes) if outcome.is_complete), outcomes[-1])
    rows: list[Row] = [
        estimated(row(ledger, record), shown.race) | {"counted": shown.counts(record)} for record in ledger.records
    ]
    for cells in rows:
        cells |= {key: None for key in ("checkpoint", "best_checkpoint") if cells[key] and not is_whole(cells[key])}
    return Table(
        _about(ledger, shown, outcomes[-1]),
        [cells for cells in rows if cells["counted"]],
        {record.trial: record.curve for record in ledger.records},
        uncounted=[cells for cells in rows if not cells["counted"]],
        per_image={record.trial: record.per_image for record in ledger.records if record.per_image},
    )


def _about(ledger: Ledger, shown: Outcome, latest: Outcome) -> About:
    launch = shown.launch
    configurations = [record.slot.configuration for record in ledger.records if shown.counts(record)]
    space, extension = _dimensions(launch, ledger.definition), None
    if latest.launch.options != launch.options:
        wanted = None if launch.request.is_race and not latest.race else latest.search_trials
        extension = Extension(latest.ended_search_trials, wanted, options_here(ledger, latest.launch))
    sizes = _race_sizes(launch, ledger) if launch.request.is_race else _grid_sizes(launch)
    return About(
        study=ledger.folder.name,
        question=launch.question,
        definition=ledger.definition,
        space=space,
        sampled=any(c.from_range for c in configurations),
        fitted=list(dict.fromkeys(c.arm for c in configurations if c.sampled and not c.from_range)),
        search_trials=shown.search_trials,
        budget=launch.budget,
        race=shown.race,
        confirm_seeds=shown.round_seeds,
        look=shown.spending.look(shown.rounds, shown.round_seeds),
        next_look=shown.next_look,
        confirm_all=launch.confirm_all,
        eigenvalues=launch.eigenvalues,
        rounds=ledger.rounds[: shown.rounds],
        audits=list(ledger.audits.values()),
        references=ledger.references,
        classes=launch.classes,
        length_keys=launch.length_keys,
        commands=list(dict.fromkeys(command(options_here(ledger, earlier)) for earlier in ledger.launches)),
        options=options_here(ledger, launch),
        union={"settings": _wider_axes(launch, space), **sizes},
        defaults=launch.defaults,
        extension=extension,
        damaged_lines=ledger.damaged_lines,
        sweep_file=launch.sweep_file,
        versions=launch.versions | {"commit": launch.commit, "code version": launch.code_version},
    )


def options_here(ledger: Ledger, launch: Launch) -> dict[str, Any]:
    """A launch's options, pointed at this folder, which may be a copy under another name or in another store."""
    options, name, store = dict(launch.options), ledger.folder.name, ledger.folder.parent
    if launch.study != name:
        options["name"] = name
        if launch.study:
            options["cluster"] = None
    usual = os.environ.get("STUDY_STORE") or "results"
    if not options.get("cluster") and Path(options.get("store") or usual).expanduser().resolve() != store:
        options["store"] = None if Path(usual).expanduser().resolve() == store else str(store)
    return options


def _wider_axes(launch: Launch, space: dict[str, Dimension]) -> dict[str, str]:
    """Return the axis values of all requests in force, where they go beyond this launch's own."""
    axis = launch.request.axis
    wider = [key for key in axis if any(request.axis[key] != axis[key] for request in launch.requests)]
    return {key: space[key].as_setting() for key in wider}


def _grid_sizes(launch: Launch) -> dict[str, Any]:
    """Return the flags that make a new study an even grid of this size."""
    sizes = {}
    if (seeds := max(request.seeds for request in launch.requests)) > launch.request.seeds:
        sizes["seeds"] = seeds
    if (trials := max(request.trials for request in launch.requests)) > launch.request.trials:
        sizes["trials"] = trials
    if not (sizes or launch.options.get("seeds") or launch.options.get("trials")):
        sizes["seeds"] = seeds
    return sizes


def _race_sizes(launch: Launch, ledger: Ledger) -> dict[str, Any]:
    """Return the flags that make a new study a race of this size. Without a budget, `--seeds` would make it a grid."""
    if not any(earlier.options.get(flag) for earlier in ledger.launches for flag in ("seeds", "trials", "budget")):
        return {}
    seeds = max(request.best_seeds for request in launch.requests)
    return {"budget": str(launch.budget), "trials": None, "seeds": seeds if seeds > 1 else None}


def _dimensions(launch: Launch, definition: Definition) -> dict[str, Dimension]:
    """Return each varied parameter's union over the requests in force."""
    asked = defaultdict(list)
    for request in launch.requests:
        for key, dimension in (request.axis | definition.tuned).items():
            asked[key].append(dimension)
    dimensions = {}
    for key, parts in asked.items():
        values = in_order({value for part in parts for value in part.values or (part.low, part.high)})
        least, most = launch.limits.get(key, (-math.inf, math.inf))
        if ranges := [part for part in parts if not part.values]:
            numbers = [value for value in values if value is not None]
            log = all(part.log for part in ranges) and numbers[0] > 0
            dimensions[key] = Dimension(values=[], low=numbers[0], high=numbers[-1], log=log, least=least, most=most)
        else:
            dimensions[key] = Dimension(values=values, low=values[0], high=values[-1], least=least, most=most)
    return dimensions


def as_arrow(table: Table, run_ids: Mapping[int, str]) -> pa.Table:
    import pyarrow as pa

    rows: list[Row] = [row | {"mlflow_run_id": run_ids.get(row["trial"])} for row in (*table.rows, *table.uncounted)]
    rows.sort(key=lambda row: row["trial"])
    others = sorted({key for row in rows for key in row} - COLUMNS.keys(), key=lambda key: ("/" in key, key))
    columns = {
        key: pa.array(_of_one_type([row.get(key) for row in rows]), COLUMNS.get(key)) for key in (*COLUMNS, *others)
    }
    about = table.about
    shown = {"scale": about.scale, "data": about.data, "objective": about.objective.metric, "axis": about.axis}
    metadata = asdict(about) | shown | {"definition": about.definition.in_words()}
    return pa.table(columns, metadata={"study": json.dumps(metadata)})


def _of_one_type(cells: list[Any]) -> list[Any]:
    """Unrelated parameters of two methods can share a name, and so a column."""
    types = {float if type(cell) is int else type(cell) for cell in cells if cell is not None}
    return [None if cell is None else format_value(cell) for cell in cells] if len(types) > 1 else cells


def write_parquet(table: Table, run_ids: Mapping[int, str], folder: Path) -> Path:
    import pyarrow.parquet as pq

    pq.write_table(as_arrow(table, run_ids), content := io.BytesIO())
    write_atomically(folder / PARQUET, content.getvalue())
    return folder / PARQUET
