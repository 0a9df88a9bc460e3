"""Telling which of an experiment's runs are a ledger's trials."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run

from study.storage.ledger import Ledger
from study.storage.records import Record
from study.tracking.experiment import legal
from study.tracking.mirror_index import Extent, MirrorIndex

LAST_POINT = "last_point_ms"
ON_EVERY_TRIAL = {"trial", "stage", "round", "configuration", "scale", "data"}
"""A run that lacks one of these tags is the user's own."""


@dataclass
class FoundRuns:
    index: MirrorIndex
    current: dict[int, Run] = field(default_factory=dict)
    stale: list[Run] = field(default_factory=list)
    """Runs of trainings that the ledger no longer holds."""
    summaries: list[Run] = field(default_factory=list)


def find_runs(client: MlflowClient, experiment: Experiment, ledger: Ledger) -> FoundRuns:
    index = MirrorIndex(
        study_id=ledger.id,
        study_name=ledger.folder.name,
        experiment=experiment.experiment_id,
        experiment_name=experiment.name,
        experiment_created_ms=experiment.creation_time,
    )
    found, records = FoundRuns(index), {record.slot.key: record for record in ledger.records}
    for run in _all_runs(client, experiment):
        tags = run.data.tags
        if tags.get("stage") == "summary" and "scale" in tags:
            found.summaries.append(run)
        elif tags.keys() >= ON_EVERY_TRIAL:
            record = records.get(slot_key(run))
            extent = _extent(client, run, record) if record else None
            if record and extent and record.trial not in found.current:
                found.current[record.trial] = run
                index.runs[record.trial], index.extents[record.trial] = run.info.run_id, extent
            else:
                found.stale.append(run)
    return found


def slot_key(run: Run) -> tuple[str, int, int]:
    """The run's configuration, round and seed. The first release kept the seed only as a parameter."""
    tags = run.data.tags
    return tags["configuration"], int(tags["round"]), int(run.data.params.get("seed", tags.get("seed", -1)))


def _all_runs(client: MlflowClient, experiment: Experiment) -> Iterator[Run]:
    token = None
    while True:
        page = client.search_runs([experiment.experiment_id], page_token=token)
        yield from page
        if not (token := page.token):
            return


def _extent(client: MlflowClient, run: Run, record: Record) -> Extent | None:
    """What the run holds of the record, or None if it holds another training of the same slot."""
    tags = run.data.tags
    points = int(tags.get("points", 0))
    if tags["trial"] != str(record.trial) or points > len(record.curve):
        return None
    last_point_ms = int(tags.get(LAST_POINT, 0))
    if points and LAST_POINT not in tags:  # An earlier release wrote the run, so the time is only in its metrics.
        point = record.curve[points - 1]
        logged = client.get_metric_history(run.info.run_id, legal(next(iter(point.metrics))))
        last_point_ms = max((metric.timestamp for metric in logged), default=0)
    extent = Extent(run.info.start_time, points, last_point_ms)
    return extent if extent.leads_to(record) else None
