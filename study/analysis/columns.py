"""The report's tables: which columns, and their cells."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from statistics import fmean, median_low, stdev
from typing import NamedTuple

from study.analysis.ranking import Standing, in_axis_order
from study.analysis.table import About
from study.analysis.theory import predicted_collapse
from trainables.chance import are_uneven
from trainables.objective import format_metric

HEADINGS = {"clean_accuracy": "clean", "robust_accuracy": "robust", "elbo": "ELBO", "collapse_percent": "collapse %"}
"""Other metrics are headed by their own names."""


class Column(NamedTuple):
    heading: str
    cell: Callable[[Standing], str]


class Sheet(NamedTuple):
    headings: list[str]
    rows: list[tuple[str, list[str]]]
    """Each configuration's name and cells."""
    notes: Mapping[str, str] = {}
    """By name: what keeps a row from being read as a plain measurement."""


def sheet(standings: list[Standing], split: str, about: About) -> Sheet:
    """Columns that no configuration has a value for are left out."""
    columns = _accuracy_columns(standings, split, about) if about.objective.attacked else _elbo_columns(split, about)
    unshown = [name for name in about.objective.stated if name not in HEADINGS]
    columns = [*(_stated(name, split, about) for name in unshown), *columns]
    columns += [_mean("training seconds", "seconds", 1)]
    columns += [Column("seeds complete", lambda standing: f"{len(standing.complete)} of {len(standing.rows)}")]
    columns += [Column("note", lambda standing: standing.mishaps)]
    columns = [column for column in columns if any(map(column.cell, standings))]
    rows = [(standing.configuration, [column.cell(standing) for column in columns]) for standing in standings]
    return Sheet([column.heading for column in columns], rows)


def main_sheet(ranked: list[Standing], confirmed: list[Standing], about: About) -> Sheet:
    """For each arm at its best nuisance values: means and standard deviations over seeds, one number to a cell."""
    arms, tested = in_axis_order(ranked, about.axis), {standing.configuration: standing for standing in confirmed}
    stages: dict[str, list[Standing | None]] = {"val": [*arms], "test": [tested.get(arm.configuration) for arm in arms]}
    columns: dict[str, list[str]] = {}
    for split, found in stages.items():
        for metric in about.objective.stated:
            heading, shown = HEADINGS.get(metric, metric), _formatter(metric, about)
            seeds = [
                standing.values(f"{split}/{metric}") if standing and standing.complete else [] for standing in found
            ]
            columns[f"{split} {heading}"] = [shown(fmean(values)) if values else "" for values in seeds]
            if metric == about.objective.metric:
                columns[f"{split} s.d."] = [shown(stdev(v)) if len(v) > 1 else "" for v in seeds]
        columns[f"{split} seeds"] = [str(len(standing.rows)) if standing else "" for standing in found]
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    rows = [(arm.arm, [cells[n] for cells in columns.values()]) for n, arm in enumerate(arms)]
    notes = {}
    for n, arm in enumerate(arms):
        by_split = {split: found[n] for split, found in stages.items()}
        notes[arm.arm] = "; ".join(f"{split}: {s.mishaps}" for split, s in by_split.items() if s and s.mishaps)
    return Sheet(list(columns), rows, notes)


def _accuracy_columns(standings: list[Standing], split: str, about: About) -> list[Column]:
    keys = dict.fromkeys(key for standing in standings for row in standing.complete[:1] for key in row)
    tasks = [found[1] for key in keys if (found := re.fullmatch(f"{split}/(.+)/robust_accuracy", key))]
    balanced = [
        _mean("balanced robust", f"{split}/balanced_robust_accuracy", 3),
        _mean("balanced clean", f"{split}/balanced_accuracy", 3),
    ]
    return [
        _mean("robust", f"{split}/robust_accuracy", 3),
        _range(f"{split}/robust_accuracy", 3),
        _mean("clean", f"{split}/clean_accuracy", 3),
        *(balanced if are_uneven(about.class_sizes(split)) else []),
        *(
            _mean(f"{task} {kind}", f"{split}/{task}/{kind}_accuracy", 3)
            for task in tasks
            for kind in ("robust", "clean")
        ),
        *([_mean("robust at the last epoch", "last/robust_accuracy", 3)] if split == "val" else []),
        Column("probe penalty", _usual_penalty),
        _mean("SSE", f"{split}/sse", 1),
        _mean("drift", f"{split}/drift", 2),
    ]


def _elbo_columns(split: str, about: About) -> list[Column]:
    def predicted(standing: Standing) -> str:
        return f"{predicted_collapse(about.eigenvalues, standing.rows[0]):.1f}" if about.eigenvalues else ""

    return [
        _mean("ELBO", f"{split}/elbo", 1),
        _mean("σ²-tuned ELBO", f"{split}/tuned_elbo", 1),
        _mean("tuned σ²", "train/tuned_sigma2", 3),
        _mean("collapse %", f"{split}/collapse_percent", 1),
        _mean("KL", f"{split}/kl", 1),
        Column("predicted collapse %", predicted),
        _mean("exact ELBO", f"{split}/exact_elbo", 1),
        _mean("active latents", f"{split}/active_latents", 0),
    ]


def _stated(metric: str, split: str, about: About) -> Column:
    shown, key = _formatter(metric, about), f"{split}/{metric}"
    return Column(metric, lambda arm: shown(fmean(values)) if (values := arm.values(key)) else "")


def _formatter(metric: str, about: About) -> Callable[[float], str]:
    return about.objective.format if metric == about.objective.metric else partial(format_metric, metric)


def _usual_penalty(standing: Standing) -> str:
    penalties = standing.values("val/probe_penalty")
    return f"{median_low(penalties):g}" if penalties else ""


def _mean(heading: str, metric: str, digits: int) -> Column:
    return Column(heading, lambda arm: f"{fmean(values):.{digits}f}" if (values := arm.values(metric)) else "")


def _range(metric: str, digits: int) -> Column:
    def cell(standing: Standing) -> str:
        values = standing.values(metric)
        return f"{min(values):.{digits}f} to {max(values):.{digits}f}" if len(values) > 1 else ""

    return Column("range over seeds", cell)
