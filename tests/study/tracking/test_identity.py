"""Runs, models and links belong to the study that is in the folder now, whatever was there or had its name before."""

import json
import shutil
import unicodedata

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.entities import ViewType

from study.storage.store import Store
from study.tracking.experiment import connect
from tests.study.commands import SMOKE, copy_store, launch, run, started
from trainables.errors import BadInput

ONE_ARM = [*SMOKE, "--set", "rho=0.9", "--set", "baselines=none"]


def run_ids(folder):
    return pq.read_table(folder / "trials.parquet")["mlflow_run_id"].to_pylist()


@pytest.mark.slow
def test_a_study_that_replaces_a_deleted_log_serves_its_own_weights(smoke, tmp_path):
    folder, client = copy_store(smoke, tmp_path)
    (folder / "log.jsonl").unlink()
    (exported,) = folder.glob("models/*")
    exported.rename(folder / "models/trial-1")  # the number of the new study's winner

    study = launch(*ONE_ARM, "--confirm-seeds", 1, "--audit-size", 5, cwd=tmp_path)
    assert study.answer["best"]["trial"] == 1
    study.assert_serves_its_winner(folder.name)
    study.assert_mlflow_agrees()
    aside = f"{folder.name}-{smoke.ledger.id[:8]}"
    assert client.get_model_version_by_alias(aside, "best").run_id in run_ids(smoke.folder)
    assert len(client.search_runs([client.get_experiment_by_name(aside).experiment_id])) == len(smoke.rows) + 1


@pytest.mark.slow
def test_a_deleted_study_is_not_served_under_its_successors_name(smoke, tmp_path):
    folder, client = copy_store(smoke, tmp_path)
    shutil.rmtree(folder)
    study = launch(*ONE_ARM, "--no-confirm", cwd=tmp_path)
    assert study.answer["model"] is None
    assert [model.name for model in client.search_registered_models()] == [f"{folder.name}-{smoke.ledger.id[:8]}"]


@pytest.mark.slow
def test_after_an_older_log_is_restored_no_later_run_or_version_passes_for_the_studys(smoke, tmp_path):
    folder, client = copy_store(smoke, tmp_path)
    lines = (folder / "log.jsonl").read_text().splitlines(keepends=True)
    events = [json.loads(line) for line in lines]
    second = next(n for n, event in enumerate(events) if (event["event"], event.get("trial")) == ("trial", 1))
    (folder / "log.jsonl").write_text("".join(lines[:second]))
    baseline = smoke.rows[1]
    client.set_tag(baseline["mlflow_run_id"], "mine", "kept")

    study = launch(*SMOKE, "--set", "rho=0.7", "--no-confirm", cwd=tmp_path)
    study.assert_mlflow_agrees()
    (again,) = [row for row in study.rows if row["configuration"] == baseline["configuration"]]
    assert client.get_run(again["mlflow_run_id"]).data.tags["mine"] == "kept"
    assert client.get_registered_model(folder.name).aliases == {}
    assert ["stale" in version.tags for version in client.search_model_versions()] == [True]
    deleted = {found.info.run_id for found in client.search_runs(["1"], run_view_type=ViewType.DELETED_ONLY)}
    assert deleted >= set(run_ids(smoke.folder)[1:])


@pytest.mark.slow
def test_a_copy_under_another_name_has_its_own_runs_and_leaves_a_namesake_model_alone(smoke, tmp_path):
    folder, client = copy_store(smoke, tmp_path)
    name = "हिन्दी é"
    copy = shutil.copytree(folder, folder.with_name(name))
    decomposed = unicodedata.normalize("NFD", name)
    reported = run("report", decomposed, cwd=tmp_path)
    assert (reported.returncode, "models:/" in reported.stdout) == (0, False), reported.stderr
    assert set(run_ids(copy)) == {None}

    client.create_registered_model(name)
    client.create_model_version(name, (tmp_path / "theirs").as_uri())
    client.set_registered_model_alias(name, "best", "1")
    study = launch(*SMOKE, "--name", decomposed, cwd=tmp_path)
    assert study.folder == copy
    assert set(run_ids(copy)).isdisjoint(run_ids(folder))
    study.assert_serves_its_winner(f"{name}-{study.ledger.id[:8]}")
    assert f"models:/{name}@best is not this study's" in study.stderr
    assert [str(version.version) for version in client.search_model_versions(f"name = '{name}'")] == ["1"]
    assert str(client.get_registered_model(name).aliases["best"]) == "1"


@pytest.mark.slow
def test_a_copy_in_another_store_does_not_link_to_the_experiment_that_has_its_number(smoke, tmp_path):
    folder = shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)
    assert connect(Store(folder.parent)).create_experiment("another study") == "1"
    assert "models:/" not in run("report", folder.name, cwd=tmp_path).stdout
    assert set(run_ids(folder)) == {None}
    with started("study.ui", folder.name, cwd=tmp_path) as ui:
        assert "#/experiments?" in ui.stdout.readline()


@pytest.mark.parametrize("name", ["हिन्दी", "ที่นี่", "می\u200cخواهم", "e\u0301te\u0301", "字" * 85, "e\u0301" * 100])
def test_a_word_in_any_script_names_a_study(tmp_path, name):
    Store(tmp_path).folder(name).mkdir()
    assert [path.name for path in tmp_path.iterdir()] == [unicodedata.normalize("NFC", name)]


def test_a_folder_whose_accents_are_decomposed_is_the_same_study(tmp_path):
    (tmp_path / "e\u0301").mkdir()
    assert Store(tmp_path).folder("é") == tmp_path / "e\u0301"


@given(st.text() | st.text("字é\u0301 /", min_size=80, max_size=120))
def test_a_name_is_accepted_or_the_suggested_one_is(tmp_path_factory, name):
    store = Store(tmp_path_factory.mktemp("names"))
    try:
        folder = store.folder(name)
    except BadInput as error:
        folder = store.folder(str(error).rpartition("--name ")[2])
    folder.mkdir()
    assert folder.parent == store.root
