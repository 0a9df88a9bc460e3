"""Connecting to MLflow, and finding which experiment and which registered model are a study's."""

import re

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric
from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException

from study.storage.ledger import Ledger
from study.storage.store import Store, sqlite_uri
from study.tracking.artifact_paths import point_artifacts_here
from trainables.training.messages import now_ms

STUDY_TAG = "study_id"


def connect(store: Store, repair: bool = True) -> MlflowClient:
    """With `repair`, a missing embedded database is created, and a moved one corrected."""
    if repair and store.is_embedded:
        create_database(store)
        point_artifacts_here(store)
    return MlflowClient(store.uri_with_credentials, registry_uri=store.uri_with_credentials)


def create_database(store: Store) -> None:
    """Create the database under another name first, because one whose creation was cut short never opens again."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with FileLock(store.root / ".mlflow.lock"):
        if store.database.exists():
            return
        for leftover in store.root.glob(".mlflow.new*"):
            leftover.unlink()
        new = store.root / ".mlflow.new"
        SqlAlchemyStore(sqlite_uri(new), store.artifacts.as_uri()).engine.dispose()
        new.replace(store.database)


def possible_names(ledger: Ledger) -> list[str]:
    """The names that the study's experiment and model may have: its own, and one for when that is taken."""
    return [ledger.folder.name, _with_id(ledger.folder.name, ledger.id)]


def _with_id(name: str, study_id: str) -> str:
    return f"{name}-{study_id[:8]}"


def belongs_to(ledger: Ledger, entity: Experiment | RegisteredModel) -> bool:
    return entity.tags.get(STUDY_TAG) == ledger.id


def existing_experiment(client: MlflowClient, ledger: Ledger) -> Experiment | None:
    for name in possible_names(ledger):
        experiment = client.get_experiment_by_name(name)
        if experiment and belongs_to(ledger, experiment):
            return experiment
    return None


def existing_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    try:
        return client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def find_experiment(client: MlflowClient, store: Store, ledger: Ledger) -> Experiment:
    """The study's experiment, which is created or restored if need be."""
    if experiment := existing_experiment(client, ledger):
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return experiment
    if store.is_embedded:
        _rename_predecessor(client, ledger)
    for name in possible_names(ledger):
        if client.get_experiment_by_name(name) is None:
            # Without a server, MLflow would put artifacts under the working directory.
            location = None if store.server_url else (store.artifacts / ledger.id).as_uri()
            tags = {STUDY_TAG: ledger.id, "mlflow.experimentKind": "custom_model_development"}
            return client.get_experiment(client.create_experiment(name, location, tags))
    raise RuntimeError(f"MLflow's experiments {' and '.join(possible_names(ledger))} both belong to something else")


def _rename_predecessor(client: MlflowClient, ledger: Ledger) -> None:
    """Free the name from a study that had this folder before. Its runs and versions stay, under a longer name.

    Only a store's own database allows this. In any other, the name may be that of a colleague's live study.
    """
    name = ledger.folder.name
    model = existing_model(client, name)
    if model and STUDY_TAG in model.tags and not belongs_to(ledger, model):
        aside = _with_id(name, model.tags[STUDY_TAG])
        if existing_model(client, aside) is None:
            client.rename_registered_model(name, aside)

    experiment = client.get_experiment_by_name(name)
    if experiment and STUDY_TAG in experiment.tags:
        aside = _with_id(name, experiment.tags[STUDY_TAG])
        if client.get_experiment_by_name(aside) is None:
            was_deleted = experiment.lifecycle_stage == "deleted"
            if was_deleted:  # A deleted experiment keeps its name, and cannot be renamed.
                client.restore_experiment(experiment.experiment_id)
            client.rename_experiment(experiment.experiment_id, aside)
            if was_deleted:
                client.delete_experiment(experiment.experiment_id)


def log_metrics(client: MlflowClient, run_id: str, metrics: dict[str, float]) -> None:
    now = now_ms()
    client.log_batch(run_id, [Metric(legal(key), value, now, 0) for key, value in metrics.items()])


def legal(key: str) -> str:
    """The key with only the characters that MLflow allows. It refuses a whole batch for any other."""
    return re.sub(r"[^\w\-./ ]", "_", key)[:250]
