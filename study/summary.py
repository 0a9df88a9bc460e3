"""A study's summary run in MLflow: the verdict, the figures and the report."""

import re
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run

from study.experiment import log_metrics

NOTE = "mlflow.note.content"
TRAINING_PAGES = "workflowType=machine_learning"
MOST_CHARACTERS = 7000
"""MLflow silently cuts a description at 8,000."""


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>!#|~&])", r"\\\1", text)


def summarise(client: MlflowClient, experiment: str, earlier: list[Run], folder: Path, summary: dict[str, Any]) -> None:
    """There is one summary run. Its metrics could not be taken back, so a new verdict replaces the run."""
    paragraphs = list(map(as_markdown, summary["findings"]))
    for sentence, command in summary["doubts"]:
        paragraphs += [as_markdown(sentence), *(["    " + command.replace("\n", "\n    ")] if command else [])]
    verdict = "\n\n".join(paragraphs)[:MOST_CHARACTERS]
    current = [run.info.run_id for run in earlier if run.data.tags.get(NOTE, "").startswith(f"{verdict}\n\n[")][:1]
    for run in earlier:
        if run.info.run_id not in current:
            client.delete_run(run.info.run_id)
    tags = {"stage": "summary", "scale": summary["scale"]}
    run_id = current[0] if current else client.create_run(experiment, None, tags, "summary").info.run_id
    if not current:
        log_metrics(client, run_id, summary["metrics"])
    for name in ("report.html", "table.csv", "table.tex"):
        client.log_artifact(run_id, str(folder / name))
    client.log_artifacts(run_id, str(folder / "figures"), "figures")
    links = [f"[The report](#/experiments/{experiment}/runs/{run_id}/artifacts/report.html?{TRAINING_PAGES})"]
    if (folder / "figures/answer.png").exists():
        links.append(f"![The answer as a figure](get-artifact?path=figures/answer.png&run_uuid={run_id})")
    client.set_tag(run_id, NOTE, "\n\n".join([verdict, *links]))
    page = f"#/experiments/{experiment}/runs/{run_id}?{TRAINING_PAGES}"
    client.set_experiment_tag(experiment, NOTE, f"{as_markdown(summary['findings'][0][:1000])} [The verdict]({page})")
    client.set_terminated(run_id)
