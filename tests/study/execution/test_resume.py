"""However a launch ends, launching again gives an unbroken run's results."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from mlflow import MlflowClient

from study.storage.ledger import Ledger
from study.storage.store import Store
from tests.study.commands import SWEEPS, Launched, launch, started, wait_until

PACED = [SWEEPS / "paced.py", "--no-confirm"]
CRAWL = {"CRAWL": "1"}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return launch(*PACED, cwd=tmp_path_factory.mktemp("unbroken"))


def wait_for_mid_study(cwd):
    """Until a trial has completed and one that crawls is part of the way through its epochs."""
    ledger = Ledger(cwd / "results" / "paced")

    def mid_study():
        ledger.catch_up()
        states = {(r.state, r.slot.configuration.params["rho"] > 0.5) for r in ledger.records if r.curve}
        return {("complete", False), ("unfinished", True)} <= states

    wait_until(mid_study)


def assert_ends_as_unbroken(cwd, unbroken):
    before = Ledger(cwd / "results" / "paced")
    resumed = launch(*PACED, cwd=cwd)

    def curves(launched):
        return [(r.slot, r.state, [(point.epoch, point.metrics) for point in r.curve]) for r in launched.ledger.records]

    assert len(resumed.rows) == 6
    assert curves(resumed) == curves(unbroken)
    assert resumed.answer["verdict"] == unbroken.answer["verdict"]
    assert [resumed.ledger.records[r.trial].attempts for r in before.records] == [2 - r.settled for r in before.records]
    assert not list(resumed.folder.glob("checkpoints/*.resume"))
    resumed.assert_mlflow_agrees()


@pytest.mark.parametrize(
    ("number", "status"),
    [
        pytest.param(signal.SIGINT, 130, id="Ctrl-C"),
        pytest.param(signal.SIGTERM, 143, id="SIGTERM", marks=pytest.mark.slow),
    ],
)
def test_a_signal_saves_state_and_closes_runs(tmp_path, unbroken, number, status):
    with started("study.launch", *PACED, "--json", cwd=tmp_path, env=os.environ | CRAWL) as launcher:
        wait_for_mid_study(tmp_path)
        os.killpg(launcher.pid, number)  # to the whole group, as a terminal or `timeout` sends it
        stopped = Launched(*launcher.communicate(timeout=120))
    assert launcher.returncode == status
    assert "Traceback" not in stopped.stderr
    assert "No claim yet" in stopped.verdict
    stopped.assert_mlflow_agrees()
    unfinished = [row["trial"] for row in stopped.rows if row["state"] == "unfinished"]
    assert unfinished and all(stopped.ledger.resume_state(trial).exists() for trial in unfinished)
    assert_ends_as_unbroken(tmp_path, unbroken)


@pytest.mark.parametrize("presses", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_ctrl_c_is_answered_and_closes_runs_though_no_worker_answers(tmp_path, presses):
    with started("study.launch", SWEEPS / "stuck.py", "--no-confirm", "--json", cwd=tmp_path) as launcher:
        wait_until((tmp_path / "stuck").exists)
        os.killpg(launcher.pid, signal.SIGINT)
        assert any(line.startswith("Stopping") for line in launcher.stderr)
        assert not (tmp_path / "results/stuck/report.html").exists(), "it is said before the wait for the worker"
        if presses == 2:
            os.killpg(launcher.pid, signal.SIGINT)
        stopped = Launched(*launcher.communicate(timeout=120))
    assert launcher.returncode == 130
    assert "Traceback" not in stopped.stderr
    assert [row["state"] for row in stopped.rows] == ["unfinished"]
    stopped.assert_mlflow_agrees()


@pytest.mark.slow
def test_a_closed_terminal_saves_state_and_closes_runs(tmp_path):
    screen, terminal = pty.openpty()
    # Tests may run under nohup, and a launch that inherits an ignored SIGHUP rightly goes on.
    command = ["setsid", "--ctty", "env", "--default-signal=HUP", sys.executable, "-m", "study.launch", *PACED]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | CRAWL | {"TERM": "xterm"}, **streams) as launcher:
        os.close(terminal)
        wait_for_mid_study(tmp_path)
        os.close(screen)
        launcher.wait(120)
    ledger = Ledger(tmp_path / "results/paced")
    unfinished = [record.trial for record in ledger.records if record.state == "unfinished"]
    assert unfinished and all(ledger.resume_state(trial).exists() for trial in unfinished)
    runs = MlflowClient(Store(tmp_path / "results").embedded_uri).search_runs(["1"])
    assert {run.info.status for run in runs} == {"FINISHED", "KILLED"}


@pytest.mark.slow
def test_kill_9_loses_no_finished_trial_and_leaves_no_mirror_behind(tmp_path, unbroken):
    with started("study.launch", *PACED, cwd=tmp_path, env=os.environ | CRAWL) as launcher:
        wait_for_mid_study(tmp_path)
        children = psutil.Process(launcher.pid).children(recursive=True)
        (mirror,) = [child for child in children if "study.tracking.mirror" in child.cmdline()]
        launcher.kill()
        launcher.wait()
    wait_until(lambda: not mirror.is_running() or mirror.status() == psutil.STATUS_ZOMBIE, seconds=30)
    try:
        assert_ends_as_unbroken(tmp_path, unbroken)
    finally:
        for child in children:  # Ray's agents would linger for a minute
            with suppress(psutil.NoSuchProcess):
                child.kill()
