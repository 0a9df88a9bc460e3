"""Bad input gets one line and exit status 2, before Ray starts and before anything is written."""

import re
import subprocess
import sys

import pytest

from tests.study.commands import SMOKE, refusal, run


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("sweep_roh", "'sweep_roh'; the nearest is 'sweep_rho'"),
        ("sweep_rho --set epoch=3", "key 'epoch'; the nearest is 'epochs'"),
        ("sweep_rho --data mnsit", "data 'mnsit'; the nearest is 'mnist'"),
        ("sweep_rho --set rho=1", "rho=1 is out of range; the nearest valid value is 0.999"),
        ("sweep_rho --set train_size=-5", "train_size=-5 is out of range; the nearest valid value is 2"),
        ("sweep_rho --store /dev/null/results", "cannot write to the store /dev/null/results"),
        ("sweep_rho --store /dev/null/results --dry-run", "cannot write to the store /dev/null/results"),
        ("sweep_rho --name ../out", "the nearest valid choice is --name out"),
        ("sweep_rho --data digits --data mnist", "--data takes one value"),
        ("sweep_rho --set encoder=256,256", "write encoder=256x256"),
        ("sweep_rho --seeds 0", "--seeds"),
        ("sweep_rho --sedes 2", "--seeds"),
        ("sweep_rho --no-confirm --confirm-seeds 2", "contradict"),
    ],
)
def test_launch(tmp_path, args, expected):
    assert expected in refusal("launch", *args.split(), "--json", cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_other_epochs_are_refused_with_the_difference_and_change_nothing(smoke):
    before = {path: path.read_bytes() for path in smoke.folder.rglob("*") if path.is_file()}
    line = refusal("launch", *SMOKE, "--set", "epochs=3", cwd=smoke.folder.parents[1])
    assert "(epochs was 2, now 3); choose another --name" in line
    assert before == {path: path.read_bytes() for path in smoke.folder.rglob("*") if path.is_file()}


def test_a_second_driver_is_refused(smoke):
    with smoke.ledger.writing():
        assert "is running" in refusal("launch", *SMOKE, cwd=smoke.folder.parents[1])


NOISY = """
import torch
from search_spaces import Sweep
from trainables.methods import VAE

class Noisy(VAE):
    def encode(self, x):
        return super().encode(x) + torch.randn(len(x), 1) * (self.config.latent > 8)

sweep = Sweep(question="?", method=Noisy, axis={"latent": [8, 16]})
"""


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\ny = z\n", "mine.py, line 2: NameError"),
        ("import sys\nsys.exit()\n", "mine.py, line 2: SystemExit"),
        (NOISY, "Noisy.encode gives other features each time"),
    ],
    ids=["error", "exit", "random encoder"],
)
def test_a_sweep_file(tmp_path, source, expected):
    (tmp_path / "mine.py").write_text(source)
    assert expected in refusal("launch", "mine.py", cwd=tmp_path)


def test_a_dry_run_of_a_model_that_memory_cannot_hold(tmp_path):
    command = ["sweep_rho", "--set", "latent=16384", "--set", "encoder=16384x16384", "--dry-run"]
    limited = ["prlimit", f"--as={6 * 2**30}", sys.executable, "-m", "study.launch", *command]
    refused = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode == 2
    assert re.fullmatch(r"error: .* needs 13.\d GB of memory .* lower one of latent=16384 .*\n", refused.stderr)


@pytest.mark.parametrize("command", ["report", "ui"])
def test_an_unknown_study(smoke, command):
    assert "nearest is 'sweep_rho-smoke'" in refusal(command, "sweep_rho", cwd=smoke.folder.parents[1])


def test_a_terminal_without_greek_letters_is_no_error(tmp_path):
    listed = run("launch", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert (listed.returncode, listed.stderr) == (0, "")
    assert r"\u03b1 schedule" in listed.stdout
