"""MLflow behind a real server, and the UI command."""

import shutil
import signal
import subprocess
import time
from contextlib import ExitStack
from urllib.parse import unquote, urlsplit

import psutil
import pytest
import requests

import trainables
from study.storage.ledger import Ledger
from study.storage.store import Store
from study.tracking.experiment import connect, find_experiment
from tests.study.analysis.tables import DEFINITION
from tests.study.commands import (
    SMOKE,
    SWEEPS,
    Launched,
    answers,
    free_port,
    launch,
    run,
    started,
    tracking_server,
    wait_until,
)


@pytest.mark.slow
def test_a_server_that_is_down_costs_no_result_and_is_filled_in_later(tmp_path):
    port = free_port()
    env = {"MLFLOW_TRACKING_URI": f"http://someone:secret@127.0.0.1:{port}"}
    env |= {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "MLFLOW_ENABLE_ASYNC_LOGGING": "true"}
    alone = launch(*SMOKE, "--no-confirm", cwd=tmp_path, env=env)
    assert [(row["state"], row["mlflow_run_id"]) for row in alone.rows] == [("complete", None)] * 3
    assert "MLflow is behind" in alone.stderr

    with tracking_server(tmp_path / "server", port):
        caught_up = launch(*SMOKE, "--no-confirm", cwd=tmp_path, env=env)
        caught_up.assert_mlflow_agrees()
        row = caught_up.rows[caught_up.answer["best"]["trial"]]
        assert caught_up.client.get_run(row["mlflow_run_id"]).info.artifact_uri.startswith("mlflow-artifacts:")
        downloaded = caught_up.client.download_artifacts(row["mlflow_run_id"], ".", str(tmp_path / "server"))
        assert trainables.load(f"{downloaded}/trial-{row['trial']}.safetensors").method.config.rho == row["rho"]

    assert run("ui", cwd=tmp_path, env=env).stdout.startswith(f"http://127.0.0.1:{port}/#/experiments/1/runs?")
    assert not (tmp_path / "results" / "mlflow.db").exists()
    assert "secret" not in f"{alone.stderr} {caught_up.stderr} {caught_up.answer}"
    assert not [path for path in alone.folder.iterdir() if path.is_file() and b"secret" in path.read_bytes()]


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("https://me:s3cr3t@host/mlflow", "https://host/mlflow"),
        ("https://s3cr3t@host", "https://host"),
        ("http://me@corp:s3cr3t@x9z@[::1]:5000", "http://[::1]:5000"),
        ("http://host:5000?access_token=s3cr3t", "http://host:5000"),
        ("postgresql://me:s3cr3t/#?x9z@host:5432/db", "postgresql://me@host:5432/db"),
        ("mysql+pymysql://me:s3cr3t%40x9z@host/db?charset=utf8", "mysql+pymysql://me@host/db?charset=utf8"),
        ("postgresql://host:5432/db?password=s3cr3t@x9z&user=me", "postgresql://host:5432/db?user=me"),
        ("mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Ds3cr3t", "mssql+pyodbc:///"),
        ("me:s3cr3t@host", "me@host"),
        ("sqlite:////home/me@corp/keys.db?timeout=5", "sqlite:////home/me@corp/keys.db?timeout=5"),
    ],
)
def test_credentials_are_left_out_wherever_the_uri_has_them(tmp_path, monkeypatch, uri, shown):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    store = Store(tmp_path)
    assert (store.tracking_uri, store.uri_with_credentials) == (shown, uri)
    printed = store.ui_command("name") + store.hide_credentials(f"cannot reach {uri}, or {unquote(uri)}")
    assert "s3cr3t" not in printed
    assert "x9z" not in printed


@pytest.mark.slow
def test_no_command_prints_or_stores_a_password_that_mlflows_error_quotes(smoke, tmp_path):
    shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)
    server = f"http://127.0.0.1:{free_port()}"
    study = launch(*SMOKE, cwd=tmp_path, env={"MLFLOW_TRACKING_URI": f"{server}?token=s3cr3t"})
    assert study.answer["tracking_uri"] == server
    assert "token=***" in (study.folder / "mlflow.log").read_text()

    env = {"MLFLOW_TRACKING_URI": "postgress://me:s3cr3t@127.0.0.1/db"}  # misspelt, so nothing is dialled
    served = run("ui", cwd=tmp_path, env=env)
    assert "MLflow stopped" in served.stderr
    assert "s3cr3t" not in study.stderr + served.stdout + served.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()]


@pytest.mark.slow
def test_launches_that_race_on_an_empty_store_share_it_or_are_refused(tmp_path):
    command = ["study.launch", SWEEPS / "paced.py", "--no-confirm", "--seeds", 1, "--json", "--name"]
    with ExitStack() as stack:
        racers = [stack.enter_context(started(*command, name, cwd=tmp_path)) for name in ("same", "same", "other")]
        outputs = [racer.communicate(timeout=400) for racer in racers]
    refused = [said for racer, (_, said) in zip(racers, outputs, strict=True) if racer.returncode]
    assert refused == ["error: the study 'same' is running; wait, or choose another --name\n"]
    studies = [Launched(*output) for output in outputs if output[0]]
    for study in studies:
        assert [(record.state, record.attempts) for record in study.ledger.records] == [("complete", 1)] * 3
        study.assert_mlflow_agrees()
    assert sorted(found.name for found in studies[0].client.search_experiments()) == ["Default", "other", "same"]


def test_the_printed_ui_command_works_in_a_shell_elsewhere(smoke, tmp_path):
    command = smoke.stderr.rpartition("MLflow UI")[2].strip()
    with subprocess.Popen(f"exec {command}", shell=True, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as ui:
        try:
            link = urlsplit(ui.stdout.readline())
            base, experiment = f"http://{link.netloc}", link.fragment.split("/")[2]
            search = f"{base}/ajax-api/2.0/mlflow/runs/search"
            runs = requests.post(search, json={"experiment_ids": [experiment]}, timeout=60).json()["runs"]
            assert len(runs) == len(smoke.rows) + 1
            (summary,) = [run["info"]["run_id"] for run in runs if run["info"]["run_name"] == "summary"]
            report = requests.get(f"{base}/get-artifact?path=report.html&run_uuid={summary}", timeout=60)
            assert report.content == (smoke.folder / "report.html").read_bytes()
            assert requests.post(search, headers={"Host": "elsewhere.example"}, timeout=60).status_code == 403
            servers = psutil.Process(ui.pid).children(recursive=True)
            assert {c.laddr.ip for server in servers for c in server.net_connections()} == {"127.0.0.1"}
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 130
    wait_until(lambda: not answers(base), seconds=30)
    assert list(tmp_path.iterdir()) == []


def test_another_sqlite_database_takes_the_runs_and_leaves_no_stray_folder(smoke, tmp_path):
    shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)
    study = launch(*SMOKE, cwd=tmp_path, env={"MLFLOW_TRACKING_URI": "sqlite:///mine.db"})
    assert study.answer["tracking_uri"] == f"sqlite:///{tmp_path}/mine.db"
    study.assert_mlflow_agrees()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.db", "results"]


def test_a_new_study_under_an_old_name_never_mixes_with_the_old_runs(tmp_path):
    store, experiments = Store(tmp_path), []
    for _ in range(2):
        shutil.rmtree(tmp_path / "same", ignore_errors=True)
        ledger = Ledger(tmp_path / "same")
        with ledger.writing():
            ledger.define(DEFINITION)
            experiments.append(find_experiment(connect(store), store, ledger).experiment_id)
        connect(store).delete_experiment(experiments[-1])
    assert experiments[0] != experiments[1]
    assert connect(store).get_experiment(experiments[1]).name == "same"
    assert connect(store).get_experiment(experiments[0]).lifecycle_stage == "deleted"
    assert find_experiment(connect(store), store, ledger).experiment_id == experiments[1]
    assert connect(store).get_experiment(experiments[1]).lifecycle_stage == "active"


@pytest.mark.soak
def test_polling_the_ui_while_trials_finish_locks_nothing_and_loses_no_row(smoke, tmp_path):
    shutil.copytree(smoke.folder.parent, tmp_path / "results")
    with started("study.ui", cwd=tmp_path) as ui:
        search = f"http://{urlsplit(ui.stdout.readline()).netloc}/ajax-api/2.0/mlflow/runs/search"
        with started(
            "study.launch", *SMOKE, "--name", "new", "--seeds", 6, "--no-confirm", "--json", cwd=tmp_path
        ) as launcher:
            seen = set()
            while launcher.poll() is None:
                reply = requests.post(search, json={"experiment_ids": ["1", "2"]}, timeout=60)
                assert reply.ok, reply.text
                seen.add(len(reply.json()["runs"]))
                time.sleep(0.1)
            study = Launched(*launcher.communicate())
    assert len(seen) > 1
    assert "locked" not in (study.folder / "mlflow.log").read_text()
    study.assert_mlflow_agrees()
