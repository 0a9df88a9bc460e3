"""A study's summary run in MLflow: the verdict, the figures and the report."""

from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run, RunTag

from study.storage.figure_files import ANSWER, FIGURES, our_figures
from study.tracking.experiment import log_metrics
from study.tracking.notes import as_markdown, described, our_part

TRAINING_PAGES = "workflowType=machine_learning"
MOST_CHARACTERS = 7000
"""The verdict is cut at this length, which leaves room for the links."""


def summarise(client: MlflowClient, experiment: str, earlier: list[Run], folder: Path, summary: dict[str, Any]) -> None:
    """There is one summary run. Its metrics could not be taken back, so a new verdict replaces the run."""
    verdict = _verdict(summary)
    run = next((run for run in earlier if our_part(run.data.tags).startswith(f"{verdict}\n\n[")), None)
    if run is None:
        inherited = earlier[0].data.tags if earlier else {"mlflow.runName": "summary"}  # with the user's tags and note
        run = client.create_run(experiment, tags=inherited | {"stage": "summary", "scale": summary["scale"]})
        log_metrics(client, run.info.run_id, summary["metrics"])
    run_id = run.info.run_id
    for other in earlier:
        if other.info.run_id != run_id:
            client.delete_run(other.info.run_id)

    for name in ("report.html", "table.csv", "table.tex"):
        client.log_artifact(run_id, str(folder / name))
    figures = our_figures(folder) or {}
    for name in figures:
        client.log_artifact(run_id, str(folder / FIGURES / name), FIGURES)

    links = [f"[The report](#/experiments/{experiment}/runs/{run_id}/artifacts/report.html?{TRAINING_PAGES})"]
    if ANSWER in figures:
        links.append(f"![The answer as a figure](get-artifact?path={FIGURES}/{ANSWER}&run_uuid={run_id})")
    tags = described(run.data.tags, "\n\n".join([verdict, *links]))
    client.log_batch(run_id, tags=[RunTag(key, value) for key, value in tags.items()])

    page = f"#/experiments/{experiment}/runs/{run_id}?{TRAINING_PAGES}"
    headline = f"{as_markdown(summary['findings'][0][:1000])} [The verdict]({page})"
    for key, value in described(client.get_experiment(experiment).tags, headline).items():
        client.set_experiment_tag(experiment, key, value)
    client.set_terminated(run_id)


def _verdict(summary: dict[str, Any]) -> str:
    paragraphs = list(map(as_markdown, summary["findings"]))
    for sentence, command in summary["doubts"]:
        paragraphs.append(as_markdown(sentence))
        if command:
            paragraphs.append("    " + command.replace("\n", "\n    "))
    return "\n\n".join(paragraphs)[:MOST_CHARACTERS]
