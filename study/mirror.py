"""The process that copies a ledger into MLflow. It compares the two, so it can start from any state of either."""

import json
import os
import signal
import sys
import threading
import traceback
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from study.ledger import Ledger
from study.records import Record
from study.results import row
from study.saved_view import TAG, saved_view
from study.store import Store
from study.tracking import MirrorIndex
from trainables.startup import collector_paused

with collector_paused():
    from mlflow.entities import Metric, Param, Run, RunTag
    from mlflow.store.tracking import sqlalchemy_store  # noqa: F401  (else imported later, and more slowly)

    from study.experiment import connect, find_experiment, legal
    from study.registry import register
    from study.summary import NOTE, as_markdown, summarise

POLL_SECONDS = 1.5
LAST_TRIES = 3
STATUS = {"unfinished": "RUNNING", "complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
TAGGED = (
    "trial",
    "stage",
    "round",
    "state",
    "arm",
    "configuration",
    "seconds",
    "precision",
    "compiled",
    "code_version",
)


class Sent(NamedTuple):
    """How much of a trial its run holds."""

    points: int
    state: str
    attempts: int
    status: str


class Mirror:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self.store, self.ledger = store, ledger
        self.client = connect(store)
        self.experiment = find_experiment(self.client, store, ledger)
        self.client.set_experiment_tag(self.experiment, TAG, saved_view(ledger))
        self.index = MirrorIndex(self.experiment)
        self.sent: dict[int, Sent] = {}
        self.summaries: list[Run] = []
        token = None
        while True:
            page = self.client.search_runs([self.experiment], page_token=token)
            for run in page:
                self._adopt(run)
            if not (token := page.token):
                break

    def sync(self, closing: bool) -> None:
        """Bring every run up to date. When `closing`, nothing is running any more."""
        self.ledger.catch_up()
        # All runs first: the results table needs their ids even if time runs out for their content.
        new = [record for record in self.ledger.records if record.trial not in self.index.runs]
        try:
            for record in new:
                self._create(record)
        finally:
            if new or closing:
                self.index.write(self.store, self.ledger.folder)
        for record in self.ledger.records:
            status = "KILLED" if closing and record.state == "unfinished" else STATUS[record.state]
            wanted = Sent(len(record.curve), record.state, record.attempts, status)
            if self.sent.get(record.trial) != wanted:
                self._send(record, wanted)
        if closing:
            self.index.model = register(self.client, self.ledger, self.experiment, self.index.runs)
            self.index.write(self.store, self.ledger.folder)

    def _adopt(self, run: Run) -> None:
        tags = run.data.tags
        if tags.get("stage") == "summary":
            self.summaries.append(run)
        elif "trial" in tags and int(tags["trial"]) < len(self.ledger.records):
            record = self.ledger.records[int(tags["trial"])]
            self.index.runs[record.trial] = run.info.run_id
            if "points" in tags:
                self.sent[record.trial] = Sent(
                    int(tags["points"]), tags["state"], int(tags["attempts"]), run.info.status
                )

    def _tags(self, record: Record) -> dict[str, str]:
        cells = row(self.ledger, record)
        tags = {key: str(cells[key]) for key in TAGGED if cells[key] is not None}
        return tags | {key: self.ledger.study["definition"][key] for key in ("scale", "data")}

    def _create(self, record: Record) -> None:
        name = f"{record.slot.configuration.name} seed={record.slot.seed}"[:250]
        split = "test and validation splits" if record.slot.round else "validation split"
        note = f"A {record.slot.stage} trial of {record.slot.configuration.arm}, scored on the {split}."
        tags = self._tags(record) | {NOTE: as_markdown(f"{note} {self.ledger.launches[-1]['question']}"[:2000])}
        run = self.client.create_run(self.experiment, record.started_ms, tags, name)
        self.index.runs[record.trial] = run.info.run_id

    def _send(self, record: Record, wanted: Sent) -> None:
        run_id, before = self.index.runs[record.trial], self.sent.get(record.trial)
        # Timestamps come from the ledger, so MLflow drops a point that is sent twice.
        metrics = [
            Metric(legal(key), value, point.time_ms, point.epoch)
            for point in record.curve[before.points if before else 0 :]
            for key, value in point.metrics.items()
        ]
        configuration = record.slot.configuration
        params = {} if before else configuration.params | {"method": configuration.method, "seed": record.slot.seed}
        tags = self._tags(record) | {"points": str(wanted.points), "attempts": str(wanted.attempts)}
        if record.error or record.attempts > 1:
            tags["error"] = (record.error or "")[-5000:]
        if len(metrics) > 500:  # A long batch is split, and the tags must not claim points that never arrived.
            self.client.log_batch(run_id, metrics)
            metrics = []
        self.client.log_batch(
            run_id,
            metrics,
            [Param(key, str(value)) for key, value in params.items()],
            [RunTag(key, value) for key, value in tags.items()],
        )
        for checkpoint in {self.ledger.checkpoint(record.trial), self.ledger.best_checkpoint(record.trial)}:
            if record.settled and checkpoint and checkpoint.exists():
                self.client.log_artifact(run_id, str(checkpoint))
        # The status comes last, so a run that has its final status is whole.
        if wanted.status != "RUNNING":
            self.client.set_terminated(run_id, wanted.status, record.ended_ms)
        elif before and before.status != "RUNNING":
            self.client.update_run(run_id, "RUNNING")
        self.sent[record.trial] = wanted


def _listen(messages: SimpleQueue[dict[str, Any]]) -> None:
    for line in sys.stdin:
        messages.put(json.loads(line))
    os._exit(1)  # the launcher is gone


def main() -> int:
    """The launcher's first message names the study, and its second is the summary."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # sent to every process of a job, whose runs are still to be closed
    messages: SimpleQueue[dict[str, Any]] = SimpleQueue()
    threading.Thread(target=_listen, args=(messages,), daemon=True).start()
    where = messages.get()
    store = Store(Path(where["store"]))
    ledger = Ledger(store.folder(where["study"]))
    mirror, summary, tries_left = None, None, LAST_TRIES
    while tries_left:
        try:
            mirror = mirror or Mirror(store, ledger)
            mirror.sync(closing=summary is not None)
            if summary:
                summarise(mirror.client, mirror.experiment, mirror.summaries, ledger.folder, summary)
                return 0
        except Exception:
            traceback.print_exc(limit=-1, chain=False)
            mirror = None  # A failed call may still have taken effect, so look again.
            tries_left -= summary is not None
        try:
            summary = messages.get(timeout=1 if summary else POLL_SECONDS)
        except Empty:
            continue
    return 1


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    os._exit(status)  # an ordinary exit would wait for the thread that holds standard input
