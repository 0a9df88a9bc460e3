"""A real `ray up` with cluster-local.yaml, on a head and a worker that share no disk with each other or with us."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
import numpy as np
import pytest
import torch
from mlflow import MlflowClient

import trainables
from search_spaces.catalogue import find_sweep
from study import run_sweep
from study.storage.ledger import Ledger
from tests.study.commands import launch, run, started, wait_until

pytestmark = pytest.mark.cluster
ROOT, SWEEP = Path(__file__).parents[2], Path(__file__).with_name("placed.py")

# The hosts have no network, so they start as machines on which pip finds every dependency installed.
PREPARE = f"""
set -e
{sys.executable} -m venv --without-pip ~/robust-study/venv
echo {sysconfig.get_path("purelib")} > $(echo ~/robust-study/venv/lib/*/site-packages)/dependencies.pth
printf '#!/bin/sh\\nexec ~/robust-study/venv/bin/python -m ray.scripts.scripts "$@"\\n' > ~/robust-study/venv/bin/ray
chmod +x ~/robust-study/venv/bin/ray
mkdir -p ~/.config/pip && printf '[install]\\nno-index = true\\nno-build-isolation = false\\n' > ~/.config/pip/pip.conf
"""


def ssh(host, command):
    return subprocess.run(["ssh", host, command], capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def cluster(on_the_laptop, tmp_path_factory):
    file, text = tmp_path_factory.mktemp("cluster") / "mine.yaml", (ROOT / "cluster-local.yaml").read_text()
    for value in ("10.77.0.11", "10.77.0.12", "tester"):
        text = text.replace("FILL-IN", value, 1)
    file.write_text(text)
    for host in ("head", "worker"):
        subprocess.run(["ssh", host, "bash"], input=PREPARE, text=True, check=True)
    up = subprocess.run(["ray", "up", "-y", file], cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert up.returncode == 0, up.stdout[-3000:] + up.stderr[-3000:]
    yield file
    subprocess.run(["ray", "down", "-y", file], stdin=subprocess.DEVNULL, capture_output=True)
    ssh("worker", ". ~/robust-study/activate; ray stop --force")


def heads_ledger(name, tmp_path):
    (tmp_path / "log.jsonl").write_text(ssh("head", f"cat robust-study/results/{name}/log.jsonl"))
    return Ledger(tmp_path)


def hosts(records):
    return {point.metrics.get("train/on_worker") for record in records for point in record.curve} - {None}


def test_large_data_reaches_each_host_as_one_file_and_is_attacked_there(cluster, tmp_path):
    """It comes first, since `answer` stops the worker."""
    labels = np.arange(5200) % 2
    images = np.zeros((len(labels), 96, 96), np.uint8)
    images[:, 0], images[labels == 1, 48:] = np.random.default_rng(0).integers(256, size=(len(labels), 96)), 255
    np.savez_compressed(tmp_path / "bands.npz", images=images, labels=labels)
    wait_until(lambda: "raylet" in ssh("worker", "ps -e"), seconds=240)
    settings = [f"--set={setting}" for setting in ("train_size=3700", "epochs=2", "norm=l2", "references=none")]
    flags = ["--cluster", cluster, "--data", "bands.npz", "--name", "large", "--seeds", 4, "--audit-size", 0]
    launched = run("launch", SWEEP, *flags, *settings, cwd=tmp_path)
    assert launched.returncode == 0, launched.stderr
    assert hosts(heads_ledger("large", tmp_path).records) == {0, 1}
    for host in ("head", "worker"):
        assert ssh(host, "find ~ -name 'decoded-*.uint8' -printf '%s '").split() == [str(3700 * 96 * 96)]

    attacked = run("evaluate", "large", "--cluster", cluster, "--attack", "pgd", "--images", 10, "--json", cwd=tmp_path)
    assert attacked.returncode == 0, attacked.stderr
    assert json.loads(attacked.stdout)["table"]


@pytest.fixture(scope="module")
def answer(cluster, tmp_path_factory):
    """Of a study that lost its laptop and then its worker."""
    cwd, command = tmp_path_factory.mktemp("laptop"), [SWEEP, "--cluster", cluster, "--name", "placed", "--json"]
    command += ["--seeds", 5]
    wait_until(lambda: "raylet" in ssh("worker", "ps -e"), seconds=240)

    def mid_trial_on_the_worker():
        assert laptop.poll() is None, laptop.stderr.read()
        records = heads_ledger("placed", cwd).records
        return hosts(records) == {0, 1} and 1 in hosts(r for r in records if 0 < len(r.curve) < 4)

    with started("study.launch", *command, cwd=cwd) as laptop:
        wait_until(mid_trial_on_the_worker, seconds=240)
        laptop.kill()
    ssh("worker", ". ~/robust-study/activate; ray stop --force")
    attached = run("launch", *command, cwd=cwd, env={"http_proxy": "http://127.0.0.1:1", "no_proxy": ""})
    assert attached.returncode == 0, attached.stderr
    assert "attaching" in attached.stderr
    assert "a Ray cluster of 1 node" in attached.stderr
    return json.loads(attached.stdout)


def test_the_study_ran_our_code_on_both_hosts_and_lost_no_step(answer, tmp_path):
    ledger = heads_ledger("placed", tmp_path)
    assert len(ledger.launches) == 1
    assert [record.state for record in ledger.records] == ["complete"] * 12
    assert max(record.attempts for record in ledger.records) > 1
    for record in ledger.records:
        trained = [point for point in record.curve if "train/loss" in point.metrics]
        assert [(point.epoch, point.metrics["train/shipped"]) for point in trained] == [(n + 1, 1) for n in range(12)]
    assert answer["audit"]["images"] == 10


def test_the_runs_and_the_best_checkpoint_come_through_the_forwarded_port(answer, cluster, tmp_path, monkeypatch):
    with started("study.ui", "--cluster", cluster, cwd=tmp_path) as ui:
        link = urlsplit(ui.stdout.readline())
        client, best = MlflowClient(f"http://{link.netloc}"), answer["best"]
        runs = {found.data.tags.get("trial"): found for found in client.search_runs([link.fragment.split("/")[2]])}
        assert len(runs) == 13
        run_id = runs[str(best["trial"])].info.run_id
        monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)  # served artifacts are found through it
        file = client.download_artifacts(run_id, Path(best["checkpoint"]).name, str(tmp_path))
        x = torch.rand(3, 1, 28, 28)
        find_sweep(str(SWEEP))
        torch.testing.assert_close(mlflow.pytorch.load_model(answer["model"])(x), trainables.load(file)(x))
    listening = [line.split()[3] for line in ssh("head", "ss -Hltn").splitlines()]
    assert sorted(end for end in listening if end.endswith((":5000", ":8265"))) == ["127.0.0.1:5000", "127.0.0.1:8265"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("head", 5000))


def test_a_fetched_store_works_where_it_lands_and_is_never_overwritten(answer, cluster, tmp_path):
    for _ in range(2):
        fetched = run("fetch", "--cluster", cluster, cwd=tmp_path)
        assert fetched.stdout == f"{tmp_path}/results/study-local\n", fetched.stderr
    assert "snapshot" not in ssh("head", "ls -a robust-study/results")
    moved = shutil.copytree(tmp_path / "results/study-local", tmp_path / "elsewhere")
    study = launch(SWEEP, "--scale", "paper", "--name", "placed", "--seeds", 5, "--store", moved, cwd=tmp_path)
    assert (study.answer["verdict"], study.answer["model"]) == (answer["verdict"], answer["model"])
    assert {record.attempts for record in study.ledger.records} == {
        r.attempts for r in heads_ledger("placed", tmp_path).records
    }
    study.assert_mlflow_agrees()
    assert "model/MLmodel" in [
        f.path for f in study.client.list_artifacts(study.rows[answer["best"]["trial"]]["mlflow_run_id"], "model")
    ]

    shutil.rmtree(tmp_path / "results/study-local")
    moved.rename(tmp_path / "results/study-local")
    refused = run("fetch", "--cluster", cluster, cwd=tmp_path)
    assert (refused.returncode, "holds local results" in refused.stderr) == (2, True)


def test_run_sweep_returns_the_study_that_ran_on_the_head(answer, cluster, tmp_path):
    done = run_sweep(SWEEP, cluster=cluster, name="placed", seeds=5, store=tmp_path)
    assert done.verdict.sentences == answer["verdict"]
    assert done.report.parent == tmp_path / "study-local/placed"
    assert done.table.mlflow_run_id.notna().all()
    assert all(Path(checkpoint).is_file() for checkpoint in done.table.checkpoint)


def test_ctrl_c_on_the_laptop_stops_the_study_with_its_state_saved(cluster, tmp_path):
    command = [SWEEP, "--cluster", cluster, "--name", "stopped", "--set", "epochs=999", "--seeds", 1]
    with started("study.launch", *command, cwd=tmp_path) as laptop:
        wait_until(lambda: hosts(heads_ledger("stopped", tmp_path).records))
        os.killpg(laptop.pid, signal.SIGINT)
        printed, said = laptop.communicate(timeout=120)
    assert laptop.returncode == 130, said
    assert "Stopping" in said
    assert "No answer" in printed
    assert ".resume" in ssh("head", "ls robust-study/results/stopped/checkpoints")


def test_on_the_head_a_gpu_that_cannot_be_had_is_refused(cluster):
    said = ssh(
        "head", ". ~/robust-study/activate; python -m study.launch sweep_rho --scale smoke --gpus 1 2>&1; echo $?"
    )
    assert said.endswith("the cluster has no GPU and can get none; drop the flag\n2\n")
