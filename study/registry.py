"""Audited winners in MLflow's model registry, under the name of the study's experiment."""

import json

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from study.analysis.table import Audit
from study.ledger import Ledger
from study.promotion import is_promoted, model_folder

ALIAS = "best"
ARTIFACT = "model"


def register(client: MlflowClient, ledger: Ledger, experiment: str, runs: dict[int, str]) -> str | None:
    """A version for each trial whose audit passed, and the alias on the latest. Returns the alias's URI."""
    if not ledger.audits:
        return None
    passed = [audit for audit in ledger.audits.values() if is_promoted(ledger, audit)]
    name = client.get_experiment(experiment).name
    try:
        model = client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        if not passed:
            return None
        model = client.create_registered_model(name, {"study_id": ledger.study["id"]})

    latest = None
    for audit in passed:
        run_id, tags = runs[audit.trial], _tags(ledger, audit)
        latest = next((v for v in client.search_model_versions(f"run_id = '{run_id}'") if v.name == name), None)
        if latest is None:
            client.log_artifacts(run_id, str(model_folder(ledger, audit.trial)), ARTIFACT)
            source = f"{client.get_run(run_id).info.artifact_uri}/{ARTIFACT}"
            latest = client.create_model_version(name, source, run_id, tags)
        for key, value in tags.items() - latest.tags.items():  # a larger audit changes the figures
            client.set_model_version_tag(name, latest.version, key, value)
    if latest:
        client.set_registered_model_alias(name, ALIAS, latest.version)
    elif ALIAS in model.aliases:  # a larger audit has since failed it
        client.delete_registered_model_alias(name, ALIAS)
    return f"models:/{name}@{ALIAS}" if latest else None


def _tags(ledger: Ledger, audit: Audit) -> dict[str, str]:
    record, definition = ledger.records[audit.trial], ledger.study["definition"]
    configuration, launch = record.slot.configuration, ledger.launches[record.launch]
    tags = {
        "threat_model": f"L-infinity, eps {audit.eps:g}, white box, images in 0..1",
        "clean_accuracy": audit.accuracies["clean"],
        "worst_case_accuracy": audit.worst_case,
        "audited_images": audit.images,
        "attacks": json.dumps(audit.settings),
        "study": ledger.folder.name,
        "scale": definition["scale"],
        "trial": audit.trial,
        "seed": record.slot.seed,
        "method": configuration.method,
        "configuration": configuration.name,
        "params": json.dumps(configuration.params),
        "data": definition["data"],
        "data_fingerprint": definition["data fingerprint"],
        "versions": json.dumps(launch["versions"]),
        "code_version": " ".join(sorted(record.code_versions)),
        "commit": launch["commit"],
    }
    return {key: str(value) for key, value in tags.items()}
