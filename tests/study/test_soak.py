"""Long runs: many kills, and many trials."""

import os
import random
import signal
import time
from contextlib import suppress

import psutil
import pytest

from study.storage.ledger import Ledger
from tests.study.commands import SWEEPS, free_port, launch, run, started, tracking_server, wait_until

pytestmark = pytest.mark.soak

TINY = ["--set", "baselines=none", "--no-confirm", "--scale", "smoke"]
for setting in (
    "epochs=1",
    "train_size=20",
    "val_size=10",
    "encoder=none",
    "decoder=none",
    "latent=1",
    "attack_steps=1",
):
    TINY += ["--set", setting]


def results(study):
    return {r.slot.key: (r.state, [(point.epoch, point.metrics) for point in r.curve]) for r in study.ledger.records}


def test_twenty_kills_change_no_result(tmp_path):
    command, port, chance = (
        [SWEEPS / "paced.py", "--no-confirm", "--seeds", 16, "--set", "epochs=8"],
        free_port(),
        random.Random(0),
    )
    env, ledger = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}, Ledger(tmp_path / "results/paced")
    victims = ["launcher"] * 6 + ["worker"] * 8 + ["server"] * 6
    chance.shuffle(victims)

    def start():
        return started("study.launch", *command, cwd=tmp_path, env=os.environ | env)

    def workers():
        with suppress(psutil.Error):
            return [
                c for c in psutil.Process(launcher.pid).children(recursive=True) if "Trainable" in "".join(c.cmdline())
            ]

    server, launch_context = tracking_server(tmp_path / "server", port), start()
    server.__enter__()
    launcher = launch_context.__enter__()
    try:
        for victim in victims:
            alive = wait_until(workers) if victim == "worker" else []
            time.sleep(chance.uniform(0, 12 if victim == "launcher" else 2))
            assert launcher.poll() is None, "the study ended before the kills did"
            if victim == "worker":
                with suppress(psutil.NoSuchProcess):
                    chance.choice(alive).kill()
            elif victim == "server":
                server.__exit__(None, None, None)
                (server := tracking_server(tmp_path / "server", port)).__enter__()
            else:
                children = psutil.Process(launcher.pid).children(recursive=True)
                launcher.send_signal(signal.SIGKILL)
                launch_context.__exit__(None, None, None)
                for child in children:  # Ray's agents would linger for a minute
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
                launcher = (launch_context := start()).__enter__()
        launcher.communicate(timeout=400)
        study = launch(*command, cwd=tmp_path, env=env)
        study.assert_mlflow_agrees()
    finally:
        launch_context.__exit__(None, None, None)
        server.__exit__(None, None, None)
    ledger.catch_up()
    print(f"\n{sum(record.attempts for record in ledger.records)} attempts at {len(ledger.records)} trials")
    assert results(study) == results(launch(*command, "--store", "unbroken", cwd=tmp_path))


def test_5000_trials_keep_the_launchers_memory_flat(tmp_path):
    """Also prints what a trial costs early and late, from the ledger's clock."""
    ledger, memory = Ledger(tmp_path / "results/sweep_rho-smoke"), {}
    with started("study.launch", "sweep_rho", *TINY, "--trials", 100, "--seeds", 25, cwd=tmp_path) as launcher:
        while launcher.poll() is None:
            ledger.catch_up()
            with suppress(psutil.Error):
                memory.setdefault(len(ledger.records) // 500 * 500, psutil.Process(launcher.pid).memory_info().rss)
            time.sleep(0.5)
        assert launcher.returncode == 0, launcher.stderr.read()
    ledger.catch_up()
    assert [record.state for record in ledger.records] == ["complete"] * 5000
    early, whole = ((ledger.records[n - 1].ended_ms - ledger.records[10].ended_ms) / (n - 11) for n in (500, 5000))
    began = time.monotonic()
    assert run("report", "sweep_rho-smoke", cwd=tmp_path).returncode == 0
    print(
        f"\nms a trial: {early:.1f} over 500, {whole:.1f} over 5,000; the report takes {time.monotonic() - began:.1f} s"
    )
    print({trials: f"{size / 2**20:.0f} MiB" for trials, size in memory.items()})
    assert memory[4500] < 1.2 * memory[500]
