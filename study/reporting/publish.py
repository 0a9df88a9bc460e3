"""From the ledger to what a user reads: verdict, report and Parquet table."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.analysis.exports import exported_tables
from study.analysis.table import Table
from study.analysis.verdict import Verdict, judge
from study.storage.figure_files import ANSWER, write_figures
from study.storage.ledger import Ledger
from study.storage.results import PARQUET, results_table, write_parquet
from study.storage.store import Store
from study.tracking.artifact_paths import point_artifacts_here
from study.tracking.mirror_index import MirrorIndex
from trainables.files import write_atomically
from trainables.startup import collector_paused

if TYPE_CHECKING:
    from study.analysis.figures.canvas import Plot

REPORT = "report.html"


@dataclass(frozen=True)
class Answer:
    store: Store
    ledger: Ledger
    verdict: Verdict
    report: Path
    results: Path
    model: str | None
    """The winner's URI in MLflow's registry."""

    def as_text(self) -> str:
        places: dict[str, object] = {"report": self.report, "results": self.results}
        if self.verdict.best and self.verdict.best["checkpoint"]:
            places["checkpoint"] = self.verdict.best["checkpoint"]
        if self.model:
            places["model"] = self.model
        lines = [f"  {name:<10} {place}" for name, place in places.items()]
        lines.append(f"  {'MLflow UI':<10} {self.store.ui_command(self.ledger.folder.name)}")
        return "\n".join(["", str(self.verdict), "", *lines])

    def as_json(self) -> dict[str, Any]:
        best, audit = None, self.verdict.audit
        if self.verdict.best:
            record = self.ledger.records[self.verdict.best["trial"]]
            best = {key: self.verdict.best[key] for key in ("trial", "stage", "arm", "method", "seed", "checkpoint")}
            best |= {"params": record.slot.configuration.params, "metrics": record.metrics}
        return {
            "study": self.ledger.folder.name,
            "results": str(self.results),
            "report": str(self.report),
            "tracking_uri": self.store.tracking_uri,
            "best": best,
            "model": self.model,
            "audit": audit.to_json() if audit else None,
            "other_audits": {arm: other.to_json() for arm, other in self.verdict.other_audits.items()},
            "verdict": self.verdict.sentences,
            "doubts": [doubt._asdict() for doubt in self.verdict.doubts],
            "scores": self.verdict.scores,
            "margins": [asdict(margin) for margin in self.verdict.margins],
            "runner_up": self.verdict.runner_up and asdict(self.verdict.runner_up),
            "retrain": self.verdict.retrain,
            "ties": self.verdict.ties,
            "settled": self.verdict.settled,
            "references": self.verdict.references,
        }


def publish(store: Store, ledger: Ledger, drain: Callable[[Verdict], None] | None = None, pdf: bool = False) -> Answer:
    """`drain` runs between the report, which MLflow stores, and the table, which lists MLflow's runs."""
    point_artifacts_here(store)
    table = results_table(ledger)
    verdict, report = judge(table), ledger.folder / REPORT
    _write_report(table, verdict, report, pdf)
    if drain:
        drain(verdict)
    index = MirrorIndex.saved(store, ledger)
    if index is None and not drain:  # After a drain, MLflow has had its chance to answer.
        index = MirrorIndex.look_up(store, ledger)
        if index:
            index.write(store, ledger.folder)
    index, audit = index or MirrorIndex(), verdict.audit
    serves_the_winner = audit and audit.passed and audit.trial == index.model_trial
    results = write_parquet(table, index.runs, ledger.folder)
    return Answer(store, ledger, verdict, report, results, index.model if serves_the_winner else None)


def unpublished(store: Store, ledger: Ledger) -> Answer:
    """Where the store takes no more. The report and the table may be stale or absent."""
    return Answer(store, ledger, judge(results_table(ledger)), ledger.folder / REPORT, ledger.folder / PARQUET, None)


def _write_report(table: Table, verdict: Verdict, report: Path, pdf: bool) -> None:
    """Write the report, and beside it the figures and the main table."""
    with collector_paused():
        # Here, so that the drawing libraries do not delay the first trial.
        from study.analysis.figures import draw
        from study.analysis.page import render_page
        from study.reporting.importance import importances
        from study.reporting.pictures import read_pictures

    plots, files = draw(table, verdict, importances(table)), exported_tables(table, verdict)
    files[report.name] = render_page(table, verdict, plots, read_pictures).encode()
    write_figures(report.parent, report, partial(_figure_files, plots), pdf)
    for name, content in files.items():
        write_atomically(report.parent / name, content)


def _figure_files(plots: dict[str, list[Plot]], pdf: bool) -> dict[str, bytes]:
    files = {}
    for section in plots.values():
        for plot in section:
            name = "-".join(re.findall(r"\w+", plot.description.lower())).encode()[:150].decode(errors="ignore")
            files[f"{name}.svg"] = plot.svg
            if pdf:
                files[f"{name}.pdf"] = plot.save("pdf")
    if plots:
        files[ANSWER] = plots["axis"][0].save("png")  # MLflow's descriptions show no SVG
    return files
