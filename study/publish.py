"""From the ledger to what a user reads: verdict, report and Parquet table."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from study.analysis.verdict import Verdict, judge
from study.ledger import Ledger
from study.results import results_table, write_parquet
from study.store import Store
from study.tracking import MirrorIndex
from trainables.files import write_atomically
from trainables.startup import collector_paused


@dataclass(frozen=True)
class Answer:
    store: Store
    ledger: Ledger
    verdict: Verdict
    report: Path
    results: Path

    def as_text(self) -> str:
        places = {"report": self.report, "results": self.results}
        if self.verdict.best:
            places["checkpoint"] = self.verdict.best["checkpoint"]
        lines = [f"  {name:<10} {place}" for name, place in places.items()]
        lines.append(f"  {'MLflow UI':<10} {self.store.ui_command(self.ledger.folder.name)}")
        return "\n".join(["", *self.verdict.sentences, "", *lines])

    def as_json(self) -> dict[str, Any]:
        best = None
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
            "verdict": self.verdict.sentences,
            "scores": self.verdict.scores,
            "margins": [asdict(margin) for margin in self.verdict.margins],
        }


def publish(store: Store, ledger: Ledger, drain: Callable[[Verdict, Path], None] | None = None) -> Answer:
    """`drain` runs between the report, which MLflow stores, and the table, which lists MLflow's runs."""
    with collector_paused():
        # Here, so that the drawing libraries do not delay the first trial.
        from study.analysis.page import render_page
        from study.pictures import read_pictures

    table = results_table(ledger)
    verdict = judge(table)
    report = ledger.folder / "report.html"
    write_atomically(report, render_page(table, verdict, read_pictures).encode())
    if drain:
        drain(verdict, report)
    results = write_parquet(table, MirrorIndex.read(store, ledger.folder).runs, ledger.folder)
    return Answer(store, ledger, verdict, report, results)
