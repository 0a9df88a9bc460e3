"""`--retrain`, `init=`, `--debug` and one trial from Python."""

import json
import shlex
import subprocess
import sys

import pytest
import torch

import study
import trainables
from search_spaces.catalogue import find_sweep
from study.planning.planner import make_plan
from tests.study.commands import SMOKE, copy_store, refusal, run
from tests.trainables.methods.cases import BUILT_IN, small
from trainables.errors import BadInput
from trainables.method import METHODS
from trainables.methods import VAE, Supervised

SIZES = {"train_size": 128, "val_size": 20, "test_size": 20}
BUGGY = """
from search_spaces import Sweep
from trainables.methods import Supervised

def divide(by):
    return 1 / by

class Buggy(Supervised):
    def loss(self, batch):
        print("in the loss")
        breakpoint()
        return divide(0)

sweep = Sweep(question="?", method=Buggy, axis={"lr": [0.1, 0.2]})
"""


def planned(*words, cwd):
    done = run("launch", *words, "--dry-run", "--json", cwd=cwd)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_offered_command_trains_the_winner_alone_for_longer_or_elsewhere(smoke, tmp_path):
    copy_store(smoke, tmp_path)
    best, offered = smoke.answer["best"]["params"], shlex.split(smoke.answer["retrain"])[3:]
    plan = planned(*offered, cwd=tmp_path)
    assert plan["study"] == "sweep_rho-smoke-winner-epochs-4"
    assert plan["configurations"] == [f"rho={best['rho']}"]
    assert plan["definition"]["arm avae"] == f"avae lr={best['lr']:g} sigma2={best['sigma2']:g}"
    assert [plan["definition"][key] for key in ("epochs", "baselines", "latent")] == ["4", "none", "16"]

    plan = planned("--retrain", "sweep_rho-smoke", "--scale", "quick", "--data", "color-digits", cwd=tmp_path)
    assert plan["definition"]["arm avae"] == f"avae lr={best['lr']:g} sigma2={best['sigma2']:g}"
    assert (plan["data"]["shape"], plan["data"]["train"], plan["search_trials"]) == ([3, 28, 28], 4000, 1)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_method_goes_on_from_its_own_checkpoint(name, tmp_path):
    settings = small(name, epochs=1, attack_steps=1) | SIZES | {"probe_penalty": 0.1}
    first = study.train_trial(METHODS[name], settings)
    first.save(tmp_path / "first")
    still = {"init": str(tmp_path / "first"), "lr": 1e-12}
    second = study.train_trial(METHODS[name], settings | still, seed=1)
    taken = second.model.method.borrowed_method() or second.model.method
    torch.testing.assert_close(dict(taken.named_parameters()), dict(first.model.method.named_parameters()))
    assert len(second.curves["train/loss"]) == 1


def test_a_checkpoint_that_does_not_fit_is_refused_unless_the_arm_starts_afresh(smoke):
    def plan(*typed):
        sweep = find_sweep("sweep_rho")[1]
        sweep = type(sweep)(question="?", method=sweep.method, axis=sweep.axis, baselines=[Supervised])
        return make_plan("mine", sweep, typed=[f"init={smoke.answer['best']['checkpoint']}", *typed])

    with pytest.raises(BadInput, match=r"init does not fit supervised, .*: its avae lacks it"):
        plan()
    assert {found.params["encoder"] for found, _ in plan("supervised.init=none").space.surveyed} == {"64", "32x64"}


def test_one_trial_from_python_is_the_studys_own_trial(smoke, tmp_path):
    row = next(row for row in smoke.rows if row["method"] == "vae")
    params = smoke.ledger.records[row["trial"]].slot.configuration.params
    trial = study.train_trial(VAE, {key: value for key, value in params.items() if key != "init"}, seed=row["seed"])
    assert trial.metrics["train/loss"] == pytest.approx(row["train/loss"], rel=1e-3)
    assert trial.metrics["val/robust_accuracy"] == pytest.approx(row["val/robust_accuracy"], abs=0.02)
    trial.save(tmp_path / "trial")
    x = torch.rand(2, 1, 28, 28)
    assert trainables.load(tmp_path / "trial")(x).equal(trial.model(x))
    with pytest.raises(BadInput, match="one value of lr"):
        study.train_trial(VAE, {"lr": [0.1, 0.2]})


def test_debugging_shows_prints_stops_at_a_breakpoint_and_gives_the_whole_traceback(tmp_path):
    (tmp_path / "buggy.py").write_text(BUGGY)
    command = [sys.executable, "-m", "study.launch", "buggy.py", "--debug"]
    done = subprocess.run(command, cwd=tmp_path, input="p batch['x'].shape\nc\n", capture_output=True, text=True)
    assert done.returncode == 1
    assert "in the loss" in done.stdout
    assert "torch.Size([64, 1, 28, 28])" in done.stdout
    assert all(part in done.stderr for part in ("in loss", "in divide", "ZeroDivisionError"))
    assert not (tmp_path / "results").exists()


def test_debugging_scores_the_trial_and_a_missing_study_cannot_be_retrained(tmp_path):
    done = run("launch", *SMOKE, "--debug", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["metrics"]["val/clean_accuracy"] > 0.5
    assert "unknown study" in refusal("launch", "--retrain", "nothing", cwd=tmp_path)
    assert not (tmp_path / "results").exists()
