"""The process that copies a ledger into MLflow. It compares the two, so it can start from any state of either."""

import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from study.storage.ledger import Ledger
from study.storage.records import Record
from study.storage.results import row
from study.storage.store import Store
from study.tracking.mirror_index import Extent
from study.tracking.notes import NOTE, as_markdown
from study.tracking.saved_view import TAG, is_edited, saved_view
from trainables.startup import collector_paused

with collector_paused():
    from mlflow.entities import Metric, Param, Run, RunTag
    from mlflow.store.tracking import sqlalchemy_store  # noqa: F401  (else imported later, and more slowly)

    from study.tracking.experiment import connect, find_experiment, legal
    from study.tracking.registry import note_served_model, register
    from study.tracking.runs import LAST_POINT, find_runs, slot_key
    from study.tracking.summary import summarise

POLL_SECONDS = 1.5
LAST_TRIES = 3
STATUS = {"unfinished": "RUNNING", "complete": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
TAGGED = (
    "trial",
    "stage",
    "round",
    "seed",
    "state",
    "arm",
    "configuration",
    "seconds",
    "precision",
    "compiled",
    "code_version",
)
OUR_TAGS = {*TAGGED, "method", "scale", "data", "points", "attempts", "error", LAST_POINT}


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
        experiment = find_experiment(self.client, store, ledger)
        self.experiment = experiment.experiment_id
        if TAG not in experiment.tags or not is_edited(ledger, experiment.tags[TAG]):
            self.client.set_experiment_tag(self.experiment, TAG, saved_view(ledger))

        found = find_runs(self.client, experiment, ledger)
        self.index, self.summaries = found.index, found.summaries
        self.sent: dict[int, Sent] = {}
        self.users_tags: dict[tuple[str, int, int], dict[str, str]] = {}
        """By slot, what a retired run hands on to the one that replaces it."""
        for trial, run in found.current.items():
            self._adopt(ledger.records[trial], run)
        for run in found.stale:
            self._retire(run)
        note_served_model(self.client, ledger, self.index)
        self.index.write(store, ledger.folder)

    def sync(self, closing: bool, called_away: Callable[[], bool]) -> None:
        """Bring every run up to date, unless `called_away`. When `closing`, nothing is running any more."""
        self.ledger.catch_up()
        for trial, extent in list(self.index.extents.items()):
            if not extent.leads_to(self.ledger.records[trial]):  # It is being trained afresh.
                self._retire(self.client.get_run(self.index.runs[trial]))
                del self.index.runs[trial], self.index.extents[trial]
                self.sent.pop(trial, None)

        # All runs first: the results table needs their ids even if time runs out for their content.
        new = [record for record in self.ledger.records if record.trial not in self.index.runs]
        try:
            for record in new:
                self._create(record)
        finally:
            if new:
                self.index.write(self.store, self.ledger.folder)

        # Unsettled trials first, so that a launch that is told to stop closes their runs in time.
        for record in sorted(self.ledger.records, key=lambda record: record.settled):
            if called_away():
                return
            status = "KILLED" if closing and record.state == "unfinished" else STATUS[record.state]
            wanted = Sent(len(record.curve), record.state, record.attempts, status)
            if self.sent.get(record.trial) != wanted:
                self._send(record, wanted)

    def conclude(self, summary: dict[str, Any]) -> None:
        register(self.client, self.ledger, self.index, summary["winner"])
        note_served_model(self.client, self.ledger, self.index)
        self.index.write(self.store, self.ledger.folder)
        summarise(self.client, self.experiment, self.summaries, self.ledger.folder, summary)

    def _adopt(self, record: Record, run: Run) -> None:
        tags = run.data.tags
        if not run.data.params:  # Nothing has been sent yet.
            return
        points, attempts = int(tags.get("points", 0)), int(tags.get("attempts", 0))
        self.sent[record.trial] = Sent(points, tags.get("state", ""), attempts, run.info.status)
        if LAST_POINT not in tags:  # An earlier release wrote the run, and it lacks these two.
            last_point = RunTag(LAST_POINT, str(self.index.extents[record.trial].last_point_ms))
            method = RunTag("method", record.slot.configuration.alias)
            self.client.log_batch(run.info.run_id, tags=[last_point, method])

    def _retire(self, run: Run) -> None:
        """Points cannot be taken back, so the run goes to MLflow's deleted runs, from where it can be restored."""
        self.users_tags[slot_key(run)] = {key: value for key, value in run.data.tags.items() if key not in OUR_TAGS}
        self.client.delete_run(run.info.run_id)

    def _tags(self, record: Record) -> dict[str, str]:
        cells = row(self.ledger, record)
        tags = {key: str(cells[key]) for key in TAGGED if cells[key] is not None}
        tags["method"] = record.slot.configuration.alias
        return tags | {"scale": self.ledger.definition.scale, "data": self.ledger.definition.data}

    def _create(self, record: Record) -> None:
        split = "test and validation splits" if record.slot.round else "validation split"
        note = f"A {record.slot.stage} trial of {record.slot.configuration.arm}, scored on the {split}."
        tags = {
            "mlflow.runName": f"{record.slot.configuration.name} seed={record.slot.seed}"[:250],
            NOTE: as_markdown(f"{note} {self.ledger.launches[-1].question}"[:2000]),
        }
        tags |= self.users_tags.pop(record.slot.key, {}) | self._tags(record)
        run = self.client.create_run(self.experiment, record.started_ms, tags)
        self.index.runs[record.trial] = run.info.run_id
        self.index.extents[record.trial] = Extent(record.started_ms, 0, 0)

    def _send(self, record: Record, wanted: Sent) -> None:
        run_id, before = self.index.runs[record.trial], self.sent.get(record.trial)
        # Timestamps come from the ledger, so MLflow drops a point that is sent twice.
        metrics = [
            Metric(legal(key), value, point.time_ms, point.epoch)
            for point in record.curve[before.points if before else 0 :]
            for key, value in point.metrics.items()
        ]
        configuration = record.slot.configuration
        params = {} if before else configuration.params | {"method": configuration.alias, "seed": record.slot.seed}
        tags = self._tags(record) | {"points": str(wanted.points), "attempts": str(wanted.attempts)}
        extent = Extent.of(record)
        tags[LAST_POINT] = str(extent.last_point_ms)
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
        self.sent[record.trial], self.index.extents[record.trial] = wanted, extent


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
            mirror.sync(closing=summary is not None, called_away=lambda: not messages.empty())
            if summary:
                mirror.conclude(summary)
                return 0
        except Exception:
            traceback.print_exc(limit=-1, chain=False)
            mirror = None  # A failed call may still have taken effect, so look again.
            if summary is not None:
                tries_left -= 1
        try:
            summary = messages.get(timeout=1 if summary else POLL_SECONDS)
        except Empty:
            continue
    return 1


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    os._exit(status)  # an ordinary exit would wait for the thread that holds standard input
