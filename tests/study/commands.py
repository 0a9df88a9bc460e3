"""Running the product as a user does."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow
import pyarrow.parquet as pq
import requests
import torch
from mlflow import MlflowClient

import trainables
from study.storage.ledger import Ledger
from study.tracking.server import SERVER_ENVIRONMENT

SWEEPS = Path(__file__).parent / "sweeps"
SMOKE = ["sweep_rho", "--scale", "smoke"]


def run(command, *args, cwd, env=None):
    return subprocess.run(
        [sys.executable, "-m", f"study.{command}", *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=400,
    )


@contextmanager
def started(*module_and_args, cwd, env=None):
    """A process in a group of its own, as a shell would start it."""
    with subprocess.Popen(
        [sys.executable, "-m", *map(str, module_and_args)],
        cwd=cwd,
        env=env or os.environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Launched:
    """What a launch with `--json` printed and left behind."""

    def __init__(self, stdout, stderr=""):
        self.stderr = stderr
        assert stdout.startswith("{"), stdout[:500] + stderr
        self.answer = json.loads(stdout)
        self.rows = pq.read_table(self.answer["results"]).to_pylist()
        self.folder = Path(self.answer["results"]).parent
        self.ledger = Ledger(self.folder)
        self.verdict = " ".join(self.answer["verdict"])

    @property
    def client(self):
        return MlflowClient(self.answer["tracking_uri"])

    def runs(self, order_by=None):
        experiment = self.client.get_run(self.rows[0]["mlflow_run_id"]).info.experiment_id
        return self.client.search_runs([experiment], order_by=order_by)

    def summary(self):
        (summary,) = [run for run in self.runs() if run.data.tags["stage"] == "summary"]
        return summary

    def assert_serves_its_winner(self, name):
        assert self.answer["model"] == f"models:/{name}@best", self.stderr
        version, best = self.client.get_model_version_by_alias(name, "best"), self.answer["best"]
        assert version.run_id == self.rows[best["trial"]]["mlflow_run_id"]
        x = torch.rand(3, 1, 28, 28, generator=torch.Generator().manual_seed(0))
        served = mlflow.pytorch.load_model(version.source)
        torch.testing.assert_close(served(x), trainables.load(best["checkpoint"])(x), rtol=1e-3, atol=1e-3)

    def assert_mlflow_agrees(self):
        """One closed run per row, with its state, parameters and metrics, each step once; and one summary."""
        runs = {run.info.run_id: run for run in self.runs()}
        assert sorted(run.data.tags["stage"] for run in runs.values()) == sorted(
            [row["stage"] for row in self.rows] + ["summary"]
        )
        for row, record in zip(self.rows, self.ledger.records, strict=True):
            run = runs.pop(row["mlflow_run_id"])
            assert run.data.tags["state"] == row["state"]
            assert run.info.status == {"complete": "FINISHED", "unfinished": "KILLED", "pruned": "KILLED"}.get(
                row["state"], "FAILED"
            )
            params = {key: str(row[key]) for key in ["seed", *record.slot.configuration.params]}
            assert run.data.params == params | {"method": row["alias"]}
            assert run.data.tags["trial"] == str(row["trial"])
            # MLflow stores -inf as the lowest finite number.
            final = {
                key: max(value, -sys.float_info.max) for key, value in row.items() if "/" in key and value is not None
            }
            assert final.items() <= run.data.metrics.items()
            history = self.client.get_metric_history(run.info.run_id, "train/loss")
            curve = [
                (point.epoch, point.metrics["train/loss"]) for point in record.curve if "train/loss" in point.metrics
            ]
            assert sorted((point.step, point.value) for point in history) == curve
            if row["state"] == "complete":
                before = row["cluster_epochs"] if row.get("cluster_weight") else row.get("teacher_epochs") or 0
                assert [point[0] for point in curve] == list(
                    range(1, before + row["epochs"] + (row.get("post_epochs") or 0) + 1)
                )


def copy_store(launched, cwd):
    """Returns the study's folder in the copy, and a client of the copy's MLflow."""
    shutil.copytree(launched.folder.parent, cwd / "results")
    return cwd / "results" / launched.folder.name, MlflowClient(f"sqlite:///{cwd}/results/mlflow.db")


def launch(*args, cwd, env=None, status=0):
    finished = run("launch", *args, "--json", cwd=cwd, env=env)
    assert finished.returncode == status, finished.stderr
    return Launched(finished.stdout, finished.stderr)


def refusal(command, *args, cwd):
    refused = run(command, *args, cwd=cwd, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert (refused.returncode, refused.stdout) == (2, "")
    assert not re.search(r"\| +ray$", refused.stderr, re.M)
    (line,) = [line for line in refused.stderr.splitlines() if not line.startswith("import time:")]
    return line


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(url):
    with suppress(requests.ConnectionError):
        return requests.get(f"{url}/health", timeout=60).ok


@contextmanager
def tracking_server(folder, port):
    """Keeps artifacts to itself, so clients can only reach them over HTTP."""
    command = f"mlflow server --port {port} --workers 1 --backend-store-uri sqlite:///db --artifacts-destination files"
    folder.mkdir(exist_ok=True)
    env = os.environ | SERVER_ENVIRONMENT
    with started(*command.split(), "--uvicorn-opts", "--no-access-log", cwd=folder, env=env) as server:
        try:
            wait_until(lambda: answers(f"http://127.0.0.1:{port}"))
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)
