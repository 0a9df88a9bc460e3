"""Typos, lost checkpoints, a damaged log and edited code, through the commands."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from study.storage.ledger import Ledger
from tests.study.commands import SMOKE, Launched, launch, run, started, wait_until


@pytest.fixture
def copied(smoke, tmp_path):
    """The smoke study, in the default store of `tmp_path`."""
    return shutil.copytree(smoke.folder, tmp_path / "results" / smoke.folder.name)


@pytest.mark.slow
def test_a_cut_checkpoint_and_a_damaged_line_are_noticed_and_only_their_trials_run_again(smoke, copied, tmp_path):
    best = smoke.answer["best"]["trial"]
    checkpoint, lines = copied / f"checkpoints/trial-{best}.safetensors", (copied / "log.jsonl").read_text().split("\n")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    (copied / "checkpoints/trial-0.safetensors").unlink()
    reported = run("report", copied.name, cwd=tmp_path)
    assert "Its checkpoint is missing or damaged" in reported.stdout
    assert checkpoint.name not in reported.stdout
    assert "to train it again: python -m study.launch" in run("evaluate", copied.name, cwd=tmp_path).stderr

    damaged = next(n for n, line in enumerate(lines) if '"trial": 1, "state": "complete"' in line)
    lines[damaged] = lines[damaged][:50]
    (copied / "log.jsonl").write_text("\n".join(lines) + "\n")
    next(copied.glob("attacks/*.json")).write_text("")
    assert f"1 damaged line ({damaged + 1})" in run("report", copied.name, cwd=tmp_path).stdout
    study = launch(*SMOKE, cwd=tmp_path)
    assert [record.trial for record in study.ledger.records if record.attempts > 1] == [1, best]
    assert checkpoint.read_bytes() == Path(smoke.answer["best"]["checkpoint"]).read_bytes()
    assert (study.answer["verdict"], study.answer["model"]) == (smoke.answer["verdict"], smoke.answer["model"])
    study.assert_mlflow_agrees()
    study.assert_serves_its_winner(copied.name)


@pytest.mark.slow
def test_400_seeds_for_4_and_ctrl_c_leave_the_answer_and_bind_no_later_launch(smoke, copied, tmp_path):
    with started("study.launch", *SMOKE, "--seeds", 400, "--json", cwd=tmp_path) as launcher:
        wait_until(lambda: len(Ledger(copied).records) > len(smoke.rows) + 3)
        os.killpg(launcher.pid, signal.SIGINT)
        stopped = Launched(*launcher.communicate(timeout=120))
    assert stopped.answer["verdict"][:4] == smoke.answer["verdict"][:4]
    again = launch(*stopped.answer["doubts"][-1]["command"].split()[3:], cwd=tmp_path)
    assert "what only it asked for is withdrawn" in again.stderr
    assert again.answer["verdict"] == smoke.answer["verdict"]
    assert [row["counted"] for row in again.rows] == [True] * 12 + [False] * (len(stopped.rows) - 12)


MINE = """
from search_spaces import Scale, Sweep
from search_spaces.recipes import AVAE_SMOKE
from trainables.methods import AVAE, VAE

class Mine(AVAE):
    def loss(self, batch):
        return super().lsos(batch)

    def encode(self, x):
        return super().encode(x)

scale = Scale(seeds=1, settings=AVAE_SMOKE | {"eps": 0.01})
sweep = Sweep(question="?", method=Mine, axis={"rho": [0.5]}, baselines=[VAE], scales={"quick": scale})
"""


@pytest.mark.slow
def test_a_typo_in_a_method_can_be_mended_and_a_later_edit_is_refused_by_launch_and_evaluate(tmp_path):
    (file := tmp_path / "mine.py").write_text(MINE)
    assert [row["state"] for row in launch(file, "--no-confirm", cwd=tmp_path, status=1).rows] == ["failed", "complete"]
    file.write_text(mended := MINE.replace("lsos", "loss"))
    study = launch(file, "--no-confirm", cwd=tmp_path)
    assert [(record.state, record.attempts) for record in study.ledger.records] == [("complete", 4), ("complete", 1)]

    file.write_text(mended.replace("encode(x)", "encode(1 - x)"))
    assert "source of the method was" in run("launch", file, cwd=tmp_path).stderr
    assert "has changed since the study" in run("evaluate", "mine", cwd=tmp_path).stderr

    shutil.copy(study.answer["best"]["checkpoint"], tmp_path / "lone.safetensors")
    command = ["evaluate", "lone.safetensors", "--sweep", file, "--attack", "fgsm"]
    assert run(*command, cwd=tmp_path).returncode == 0
    file.write_text(mended)
    clean = study.answer["scores"]["val/clean_accuracy"]
    restored = run(*command, cwd=tmp_path)
    assert "1 of 1 slices to attack" in restored.stderr, "what the edited code gave is not served again"
    assert float(restored.stdout.splitlines()[2].split()[1]) == pytest.approx(clean, abs=0.1)
