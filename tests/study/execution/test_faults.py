"""Errors in trials, a full disk, a server that hangs, and stores that move."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import trainables
from study.storage.ledger import Ledger
from tests.study.commands import SMOKE, SWEEPS, Launched, launch, run, started, wait_until

BROKEN = """
import torch
from search_spaces import Scale, Sweep
from trainables.methods import AVAE

class Broken(AVAE):
    def loss(self, batch):
        return torch.empty(2**60, dtype=torch.uint8)

sweep = Sweep(question="?", method=Broken, axis={"rho": [0.1, 0.2, 0.3]}, scales={"quick": Scale(seeds=20)})
"""


def test_when_every_trial_fails_alike_the_study_stops_early_and_out_of_memory_names_the_setting(tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    study = launch("broken.py", cwd=tmp_path, status=1)
    failed = [record for record in study.ledger.records if record.state == "failed"]
    assert len(study.rows) < 10
    assert {record.slot.configuration.arm for record in failed} == {"rho=0.1", "rho=0.2", "rho=0.3"}
    assert {record.attempts for record in failed} == {3}
    assert "broken.py, line 8: Out of memory: lower batch_size=64" in study.verdict
    assert "so the study has stopped" in study.stderr
    assert 'broken.py", line 8' in study.client.get_run(study.rows[failed[0].trial]["mlflow_run_id"]).data.tags["error"]


@pytest.mark.slow
def test_a_worker_with_other_software_is_named_and_trains_nothing(tmp_path):
    other = "import trainables.versions\ntrainables.versions.version = lambda name: '1.0'\n"
    (tmp_path / "old.py").write_text(other + (SWEEPS / "paced.py").read_text())
    study = launch("old.py", cwd=tmp_path, status=1)
    assert "and the launcher has 1.0; install the same on both" in study.stderr
    assert not any(record.curve for record in study.ledger.records)


@pytest.mark.slow
def test_a_full_disk_stops_the_study_cleanly_and_it_goes_on_afterwards(smoke, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    (tmp_path / "disk").mkdir()
    command = shlex.join([sys.executable, "-m", "study.launch", *SMOKE, "--no-confirm", "--json", "--store", "disk"])
    script = f"mount -t tmpfs -o size=900k none disk; {command}; status=$?; cp -r disk results; exit $status"
    full = subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert full.returncode == 1, full.stderr
    assert "the disk is full" in full.stderr
    assert "Traceback" not in full.stderr
    assert json.loads(full.stdout)["study"] == "sweep_rho-smoke"
    assert len(Ledger(tmp_path / "results/sweep_rho-smoke").records) > 0

    resumed = launch(*SMOKE, "--no-confirm", cwd=tmp_path)
    assert [record.metrics for record in resumed.ledger.records] == [r.metrics for r in smoke.ledger.records[:3]]
    resumed.assert_mlflow_agrees()


@pytest.mark.slow
def test_training_never_waits_for_a_tracking_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        env = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mute.getsockname()[1]}", "MLFLOW_HTTP_REQUEST_TIMEOUT": "999"}
        with started("study.launch", *SMOKE, "--no-confirm", "--json", cwd=tmp_path, env=os.environ | env) as launcher:
            wait_until((tmp_path / "results/sweep_rho-smoke/report.html").exists)
            for number in (signal.SIGINT, signal.SIGTERM):
                launcher.send_signal(number)
            study = Launched(*launcher.communicate(timeout=60))
    assert [(row["state"], row["mlflow_run_id"]) for row in study.rows] == [("complete", None)] * 3


def test_a_damaged_mlflow_database_keeps_back_no_answer(smoke, tmp_path):
    shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)
    (tmp_path / "results/mlflow.db").write_bytes(b"no database" * 500)
    reported = run("report", smoke.folder.name, cwd=tmp_path)
    assert smoke.answer["verdict"][0] in reported.stdout, reported.stderr


def test_a_copied_store_serves_its_own_artifacts(smoke, tmp_path):
    shutil.copytree(smoke.folder.parent, tmp_path / "results")
    assert run("report", smoke.folder.name, cwd=tmp_path).returncode == 0
    copy = Launched(json.dumps(smoke.answer | {"tracking_uri": f"sqlite:///{tmp_path}/results/mlflow.db"}))
    version = copy.client.get_model_version_by_alias(smoke.folder.name, "best")
    places = [copy.client.get_run(version.run_id).info.artifact_uri, version.source]
    places.append(copy.client.get_model_version_download_uri(version.name, version.version))
    assert all(place.startswith(f"{tmp_path.as_uri()}/results/mlflow-artifacts/") for place in places)
    name = Path(smoke.answer["best"]["checkpoint"]).name
    assert trainables.load(copy.client.download_artifacts(version.run_id, name, str(tmp_path)))
