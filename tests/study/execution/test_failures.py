"""A trial that exits, hangs or leaks stops no other, and its cause and its output can be found."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil
import pytest

from study.analysis.failures import located_message
from tests.study.commands import SWEEPS, Launched, launch

UNRULY = SWEEPS / "unruly.py"


def line_of(marker):
    lines = UNRULY.read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {marker}")]
    return f"{UNRULY}, line {number}"


def causes(study):
    failed = [row for row in study.rows if row["state"] != "complete"]
    return {row["fault"] or "baseline": located_message(row["error"], str(UNRULY), str(UNRULY)) for row in failed}


def output(study, fault):
    (trial,) = [row["trial"] for row in study.rows if row["fault"] == fault]
    return study.folder / f"output/trial-{trial}.log"


@pytest.mark.slow
def test_exits_a_crash_and_a_hang_read_as_what_they_are_and_each_trials_output_is_kept(tmp_path):
    faults = "exits,floods,holds-the-gil,interrupts,none,prints,rambles,segfaults"
    study = launch(UNRULY, "--set", f"fault={faults}", "--step-timeout", 8, "--seeds", 1, "--no-confirm", cwd=tmp_path)
    found = causes(study)
    rambled = found.pop("rambles")
    assert rambled.startswith(f"{line_of('rambles')}: ValueError: the head and so on")
    assert len(rambled) < len(str(UNRULY)) + 300
    assert found == {
        "exits": f"{line_of('exits')}: SystemExit: no settings file",
        "interrupts": f"{line_of('interrupts')}: KeyboardInterrupt",
        "segfaults": f"{line_of('segfaults')}: Segmentation fault: native code crashed the worker",
        "holds-the-gil": f"{line_of('holds-the-gil')}: Hung while training: no step for 8 s; "
        "if it is only slow, raise --step-timeout",
        "baseline": f"{line_of('baseline')}: RuntimeError: the baseline is broken",
    }
    assert study.ledger.records[2].attempts == 1
    assert max(len(row["error"] or "") for row in study.rows) < 5000

    assert f"baseline broken failed ({found['baseline']}; see output/trial-8.log)" in study.verdict
    assert f"{found['exits']}. See {output(study, 'exits')}" in study.stderr
    assert "memory" not in study.verdict + study.stderr
    assert f"{study.folder}/output" not in study.ledger.log.read_text() + Path(study.answer["report"]).read_text()

    assert not output(study, "none").exists()
    assert output(study, "prints").read_bytes() == b"from Python\nfrom a descriptor \xff\n" * 7
    assert output(study, "segfaults").read_text().count("last words from CFatal Python error: Segmentation") == 3
    assert output(study, "holds-the-gil").read_text().startswith("before the hang\n")
    assert "the tail" in output(study, "rambles").read_text()
    flood = output(study, "floods").read_text()
    assert flood.startswith("first") and flood.endswith("last\n") and len(flood) <= 10**6


@pytest.fixture
def two_nodes():
    """The address of a cluster on this machine whose head trains nothing."""
    if list(psutil.net_if_addrs()) != ["lo"]:
        pytest.skip("needs a loopback-only network, as tools/offline makes")
    with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch, patch.dict(os.environ):
        os.environ["RAY_TMPDIR"] = scratch
        command = [sys.executable, Path(__file__).with_name("two_nodes.py")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
            yield cluster.stdout.readline().strip()


@pytest.mark.slow
def test_hangs_outside_steps_and_deaths_are_explained_on_another_node(two_nodes, tmp_path):
    faults = "aborts,prints,sleeps-in-init,sleeps-in-scoring,spins-in-prepare"
    arguments = [
        "--set",
        f"fault={faults}",
        "--set",
        "baselines=none",
        "--step-timeout",
        8,
        "--seeds",
        1,
        "--no-confirm",
    ]
    study = launch(UNRULY, *arguments, cwd=tmp_path, env={"RAY_ADDRESS": two_nodes})
    found = {fault: cause.partition(": no step for 8 s")[0] for fault, cause in causes(study).items()}
    assert found == {
        "aborts": f"{line_of('aborts')}: Aborted: native code crashed the worker",
        "sleeps-in-init": f"{line_of('sleeps-in-init')}: Hung while starting",
        "spins-in-prepare": f"{line_of('spins-in-prepare')}: Hung while starting",
        "sleeps-in-scoring": f"{line_of('sleeps-in-scoring')}: Hung while scoring",
    }
    assert "Fatal Python error: Aborted" in output(study, "aborts").read_text()
    assert b"from Python" in output(study, "prints").read_bytes()


@pytest.mark.slow
def test_a_leak_fails_its_own_trial_and_those_killed_in_its_place_finish(tmp_path):
    """Ray's real monitor reads the files of a mock container, so that no memory need be filled."""
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    claims, container = tmp_path / "claims", tmp_path / "cgroup/memory"
    claims.mkdir()
    container.mkdir(parents=True)
    (container / "memory.limit_in_bytes").write_text(f"{4 * 10**9}\n")
    (container / "memory.stat").write_text("total_inactive_file 0\ntotal_active_file 0\n")

    def account():
        parts = [file.name.split("-") for file in claims.iterdir()]
        claimed = sum(int(size) for pid, _, size in parts if psutil.pid_exists(int(pid)))
        (container / "new").write_text(f"{min(4, 1 + claimed) * 10**9}\n")
        (container / "new").replace(container / "memory.usage_in_bytes")

    account()
    command = shlex.join(
        [sys.executable, "-m", "study.launch", str(SWEEPS / "greedy.py"), "--seeds=1", "--no-confirm", "--json"]
    )
    script = f"mount --bind cgroup /sys/fs/cgroup && exec timeout 300 {command} > stdout 2> stderr"
    env = os.environ | {"CLAIMS": str(claims), "ROOM": "3"}
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, env=env) as launcher:
        while launcher.poll() is None:
            account()
            time.sleep(0.02)
    study = Launched((tmp_path / "stdout").read_text(), (tmp_path / "stderr").read_text())
    assert launcher.returncode == 0, study.stderr
    states = {row["kind"]: row["state"] for row in study.rows}
    assert states == dict.fromkeys(["ample", "big", "heavy", "modest"], "complete") | {"leaks": "failed"}
    assert max(record.attempts for record in study.ledger.records[:3]) > 1
    assert "1 of 5 trials failed (Out of memory: lower batch_size=64" in study.verdict
    assert "one more step" in (study.folder / "output/trial-3.log").read_text()
