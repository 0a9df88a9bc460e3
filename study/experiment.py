"""Finding a study's MLflow experiment, and creating the embedded database."""

import re

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric

from study.ledger import Ledger
from study.moving import point_artifacts_here
from study.store import Store, sqlite_uri
from trainables.messages import now_ms

STUDY_TAG = "study_id"


def connect(store: Store) -> MlflowClient:
    if store.tracking_uri == store.embedded_uri:
        create_database(store)
        point_artifacts_here(store)
    return MlflowClient(store.tracking_uri, registry_uri=store.tracking_uri)


def create_database(store: Store) -> None:
    """Built under another name, because a database whose creation was cut short never opens again."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with FileLock(store.root / ".mlflow.lock"):
        if store.database.exists():
            return
        for leftover in store.root.glob(".mlflow.new*"):
            leftover.unlink()
        new = store.root / ".mlflow.new"
        SqlAlchemyStore(sqlite_uri(new), store.artifacts.as_uri()).engine.dispose()
        new.replace(store.database)


def find_experiment(client: MlflowClient, store: Store, ledger: Ledger) -> str:
    """The experiment has the study's name, unless another study's experiment has taken that."""
    study_id, name = ledger.study["id"], ledger.folder.name
    for candidate in (name, f"{name}-{study_id[:8]}"):
        experiment = client.get_experiment_by_name(candidate)
        if experiment is None:
            # Without a server, MLflow would put artifacts under the working directory.
            location = None if store.server_url else (store.artifacts / study_id).as_uri()
            tags = {STUDY_TAG: study_id, "mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(candidate, location, tags)
        if experiment.tags.get(STUDY_TAG) == study_id:
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
    raise RuntimeError(f"MLflow's experiments '{name}' and '{candidate}' both belong to something else")


def log_metrics(client: MlflowClient, run_id: str, metrics: dict[str, float]) -> None:
    now = now_ms()
    client.log_batch(run_id, [Metric(legal(key), value, now, 0) for key, value in metrics.items()])


def legal(key: str) -> str:
    """MLflow refuses a whole batch for one other character in a key."""
    return re.sub(r"[^\w\-./ ]", "_", key)[:250]
