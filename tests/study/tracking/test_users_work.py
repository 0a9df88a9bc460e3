"""What users add to a study's folder and to MLflow is kept, and what we derived is rebuilt."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from mlflow import MlflowClient

from study.tracking.notes import NOTE, described
from study.tracking.saved_view import TAG as VIEW
from tests.study.commands import SMOKE, copy_store, launch, run

FIRST_RELEASE = Path(__file__).parents[2] / "stores/with-mlflow/first-release.zip"
"""A whole store as that release left it, after a launch and `study.report --pdf`. Never rewrite it."""


def add_notes(client, summary):
    for note, write in [
        (client.get_experiment("1").tags[NOTE], lambda text: client.set_experiment_tag("1", NOTE, text)),
        (summary.data.tags[NOTE], lambda text: client.set_tag(summary.info.run_id, NOTE, text)),
    ]:
        write(f"Before.\n\n{note} After.")


def assert_notes_are_kept(study):
    for note in (study.client.get_experiment("1").tags[NOTE], study.summary().data.tags[NOTE]):
        assert note.startswith(f"Before.\n\n{study.answer['verdict'][0]}")
        assert note.endswith(" After.")
        assert note.count(study.answer["verdict"][0]) == 1
        assert study.summary().info.run_id in note


@pytest.mark.slow
def test_a_new_verdict_keeps_the_users_files_and_notes_and_rebuilds_what_is_damaged(smoke, tmp_path):
    folder, client = copy_store(smoke, tmp_path)
    figures = folder / "figures"
    (figures / "drafts").mkdir()
    theirs = [figures / name for name in ("mine.svg", "mine.pdf", "drafts/a.png", "training-loss-by-epoch.svg")]
    assert theirs[-1].exists()
    for path in theirs:
        path.write_text("the user's")
    (folder / "mlflow-runs.json").write_text("")
    reported = run("report", folder.name, "--pdf", cwd=tmp_path)
    assert smoke.answer["model"] in reported.stdout, reported.stderr
    assert pq.read_table(folder / "trials.parquet")["mlflow_run_id"].to_pylist() == [
        row["mlflow_run_id"] for row in smoke.rows
    ]

    pdf = figures / "accuracy-against-the-radius.pdf"
    first_pdf = pdf.read_bytes()
    (folder / "mlflow-runs.json").write_text('{"runs": 3}')
    (graph,) = folder.glob("models/*/data/model.pt2")
    graph.write_bytes(graph.read_bytes()[:1000])
    client.delete_registered_model(folder.name)
    add_notes(client, smoke.summary())
    client.set_tag(smoke.summary().info.run_id, "mine", "kept")
    client.set_tag(smoke.rows[0]["mlflow_run_id"], NOTE, "My note.")
    views = {VIEW: '{"name": "edited"}', f"{VIEW}-mine": '{"name": "mine"}'}
    for key, view in views.items():
        client.set_experiment_tag("1", key, view)

    study = launch(*SMOKE, "--audit-size", 51, cwd=tmp_path)
    study.assert_mlflow_agrees()
    study.assert_serves_its_winner(folder.name)
    assert [path.read_text() for path in theirs] == ["the user's"] * 4
    assert f"{theirs[-1]} has been changed, so it is kept" in study.stderr
    assert pdf.read_bytes() != first_pdf
    uploaded = {Path(file.path).name for file in client.list_artifacts(study.summary().info.run_id, "figures")}
    assert uploaded == {path.name for path in figures.iterdir() if path.is_file() and path not in theirs}
    assert study.summary().info.run_id != smoke.summary().info.run_id
    assert_notes_are_kept(study)
    assert study.summary().data.tags["mine"] == "kept"
    assert client.get_run(study.rows[0]["mlflow_run_id"]).data.tags[NOTE] == "My note."
    assert views.items() <= client.get_experiment("1").tags.items()


def test_a_note_within_our_text_or_too_long_for_both_is_kept():
    tags = described({}, "First.\n\nSecond.")
    assert described(tags | {NOTE: "First.\n\nMine.\n\nSecond."}, "New.")[NOTE] == "New.\n\nMine."
    long = described(tags | {NOTE: tags[NOTE] + "m" * 7000}, "n" * 7000)[NOTE]
    assert long == "n" * 1000 + "m" * 7000


@pytest.mark.slow
def test_the_first_releases_store_keeps_its_runs_its_version_and_the_users_work(tmp_path):
    shutil.unpack_archive(FIRST_RELEASE, tmp_path)
    folder, client = tmp_path / "results/old", MlflowClient(f"sqlite:///{tmp_path}/results/mlflow.db")
    runs = pq.read_table(folder / "trials.parquet")["mlflow_run_id"].to_pylist()
    (folder / "figures/mine.svg").write_text("the user's")
    add_notes(client, client.search_runs(["1"], "tags.stage = 'summary'")[0])
    reported = run("report", "old", cwd=tmp_path)
    assert ("models:/old@best" in reported.stdout, reported.stderr) == (True, "")

    study = launch(*json.loads((tmp_path / "arguments.json").read_text()), cwd=tmp_path)
    study.assert_mlflow_agrees()
    study.assert_serves_its_winner("old")
    assert [row["mlflow_run_id"] for row in study.rows] == runs
    assert len(client.search_model_versions()) == 1
    assert_notes_are_kept(study)
    stems = {suffix: {path.stem for path in folder.glob(f"figures/*.{suffix}")} for suffix in ("svg", "pdf")}
    assert stems["svg"] == stems["pdf"] | {"mine"}
