"""Audited winners in MLflow's model registry. A version stands for one checkpoint's content."""

import json
import tempfile
from datetime import UTC, datetime

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion, RegisteredModel

from study.analysis.audits import Audit
from study.base.digests import file_digest
from study.storage.ledger import Ledger
from study.tracking.experiment import STUDY_TAG, belongs_to, existing_model, possible_names
from study.tracking.mirror_index import MirrorIndex
from study.tracking.promotion import is_exported, model_folder

ALIAS = "best"
ARTIFACT = "model"
CHECKPOINT_TAG = "checkpoint_sha256"
STALE_TAG = "stale"


def register(client: MlflowClient, ledger: Ledger, index: MirrorIndex, winner: int | None) -> None:
    """A version for each winner whose audit passed. The alias is on the winner's, or else on the latest to pass."""
    passed = [audit for audit in ledger.audits.values() if audit.passed and audit.is_of_winner]
    model = _our_model(client, ledger)
    if model is None and any(is_exported(ledger, audit.trial) for audit in passed):
        model = _create_model(client, ledger, index)
    if model is None:
        return

    versions = list(client.search_model_versions(f"name = '{model.name}'"))
    current = {}
    for audit in passed:
        if version := _version_of(client, ledger, audit, model.name, index.runs[audit.trial], versions):
            current[audit.trial] = str(version.version)
    for version in versions:
        is_ours = {"trial", "data_fingerprint"} <= version.tags.keys()
        if is_ours and str(version.version) not in current.values():
            _retire(client, model, version)
    if current:
        best = current[winner] if winner in current else list(current.values())[-1]
        client.set_registered_model_alias(model.name, ALIAS, best)


def note_served_model(client: MlflowClient, ledger: Ledger, index: MirrorIndex) -> None:
    """Put in the index which trial the alias serves, and a notice if the documented URI is not this study's."""
    index.model = index.model_trial = index.notice = None
    model = _our_model(client, ledger)
    if model and ALIAS in model.aliases:
        run_id = client.get_model_version_by_alias(model.name, ALIAS).run_id
        for trial, run in index.runs.items():
            if run == run_id:
                index.model, index.model_trial = _uri(model.name), trial

    name = ledger.folder.name
    namesake = existing_model(client, name)
    if namesake and not belongs_to(ledger, namesake):
        ours = f"This study's is {index.model}." if index.model else "This study has registered none."
        index.notice = f"{_uri(name)} is not this study's: another model has that name, and is left alone. {ours}"


def _uri(name: str) -> str:
    return f"models:/{name}@{ALIAS}"


def _our_model(client: MlflowClient, ledger: Ledger) -> RegisteredModel | None:
    for name in possible_names(ledger):
        model = existing_model(client, name)
        if model and belongs_to(ledger, model):
            return model
    return None


def _create_model(client: MlflowClient, ledger: Ledger, index: MirrorIndex) -> RegisteredModel:
    """Create the study's model under the experiment's name, unless someone else's model has that."""
    name = index.experiment_name
    if name is None or existing_model(client, name):
        name = possible_names(ledger)[-1]
    return client.create_registered_model(name, {STUDY_TAG: ledger.id})


def _version_of(
    client: MlflowClient, ledger: Ledger, audit: Audit, name: str, run_id: str, versions: list[ModelVersion]
) -> ModelVersion | None:
    """The version that holds the audited checkpoint. It is created if there is an export to make it from."""
    digest = file_digest(ledger.checkpoint(audit.trial))
    tags = _tags(ledger, audit) | ({CHECKPOINT_TAG: digest} if digest else {})
    of_the_run = [version for version in versions if version.run_id == run_id]
    for version in of_the_run:
        if _holds(client, version, digest, ledger.records[audit.trial].started_ms):
            for key, value in tags.items() - version.tags.items():  # a larger audit changes the figures
                client.set_model_version_tag(name, version.version, key, value)
            if STALE_TAG in version.tags:
                client.delete_model_version_tag(name, version.version, STALE_TAG)
            return version
    if not is_exported(ledger, audit.trial):
        return None
    artifact = f"{ARTIFACT}-{digest}" if of_the_run else ARTIFACT  # An earlier version keeps its files.
    client.log_artifacts(run_id, str(model_folder(ledger, audit.trial)), artifact)
    source = f"{client.get_run(run_id).info.artifact_uri}/{artifact}"
    return client.create_model_version(name, source, run_id, tags)


def _holds(client: MlflowClient, version: ModelVersion, digest: str | None, started_ms: int) -> bool:
    if CHECKPOINT_TAG in version.tags:
        return digest in (None, version.tags[CHECKPOINT_TAG])  # A deleted checkpoint takes no version with it.
    # The first release kept no digest, and could register an export that an earlier study had left in the folder.
    run_id, path = str(version.run_id), f"{ARTIFACT}/MLmodel"
    if path not in [file.path for file in client.list_artifacts(run_id, ARTIFACT)]:
        return False
    from mlflow.models import Model  # late, since it is slow to import and rarely needed

    with tempfile.TemporaryDirectory() as scratch:
        description = Model.load(client.download_artifacts(run_id, path, scratch))
    exported = datetime.fromisoformat(description.utc_time_created).replace(tzinfo=UTC)
    return exported.timestamp() * 1000 >= started_ms


def _retire(client: MlflowClient, model: RegisteredModel, version: ModelVersion) -> None:
    """Mark a version as stale. It is not deleted, because someone may be serving it by its number."""
    if str(model.aliases.get(ALIAS)) == str(version.version):
        client.delete_registered_model_alias(model.name, ALIAS)
    if STALE_TAG not in version.tags:
        reason = "The study no longer has a passed audit of these weights."
        client.set_model_version_tag(model.name, version.version, STALE_TAG, reason)


def _tags(ledger: Ledger, audit: Audit) -> dict[str, str]:
    record, definition = ledger.records[audit.trial], ledger.definition
    configuration, launch = record.slot.configuration, ledger.launches[record.launch]
    tags = {
        "threat_model": audit.threat.as_tag(),
        "clean_accuracy": audit.accuracies["clean"],
        "worst_case_accuracy": audit.worst_case,
        "audited_images": audit.images,
        "attacks": json.dumps(audit.settings),
        "study": ledger.folder.name,
        "scale": definition.scale,
        "trial": audit.trial,
        "seed": record.slot.seed,
        "method": configuration.alias,
        "configuration": configuration.name,
        "params": json.dumps(configuration.params),
        "data": definition.data,
        "data_fingerprint": definition.data_fingerprint,
        "versions": json.dumps(launch.versions),
        "code_version": " ".join(sorted(record.code_versions)),
        "commit": launch.commit,
    }
    return {key: str(value) for key, value in tags.items()}
