"""Ranking by any metric, by a mean, and under floors. Scores are made up, except where a trial logs them."""

import json
import math
from collections import Counter
from dataclasses import replace

import pytest
import torch

import study
from search_spaces import Scale, Sweep
from search_spaces.sweep_rho import sweep_rho
from study.planning.objectives import read_objective
from study.planning.planner import make_plan
from study.reporting.publish import publish
from study.storage.ledger import Ledger
from study.storage.store import Store
from study.tracking.saved_view import saved_view
from tests.study.made_up import CHECKPOINT, Launcher
from trainables.errors import BadInput
from trainables.method import METHODS
from trainables.methods import VAE
from trainables.objective import Objective
from trainables.per_image import from_text
from trainables.training.messages import Assignment, Point, Update
from trainables.training.trial import Trial

RHOS = "rho=0.1,0.3,0.5,0.7,0.9"
SMALL = {"epochs": 2, "latent": 16, "encoder": "64", "decoder": "64", "sigma2": 0.1, "attack_steps": 3, "eps": 0.03}


def traded(slot):
    """Robustness and the error rise with ρ, and clean accuracy falls. The VAE is like ρ = 0."""
    rho, luck = slot.configuration.params.get("rho", 0), 0.002 * (slot.seed % 3 - 1)
    return {"robust_accuracy": rho / 2 + luck + 0.1, "clean_accuracy": 0.96 - rho / 10, "mse": (1 + rho + luck) / 1000}


def launch(folder, line, score=traded):
    def ending(trial, scores):
        metrics = {f"{split}/{name}": value for split in ("val", "test") for name, value in scores.items()}
        for split in ("val", "test"):
            metrics = Ledger(go.folder).definition.objective.with_mean(metrics, split)
        return Update(trial=trial, state="complete", points=[Point(1, 0, metrics)], checkpoint=CHECKPOINT)

    go = Launcher(folder, ending)
    ran = go.command(f"sweep_rho --scale smoke --set {RHOS} {line}", score)
    return go, [slot for slot in ran if slot.stage == "search" and not slot.configuration.baseline]


@pytest.mark.parametrize(
    ("terms", "floors"),
    [
        ("Robust_Accuracy, clean accuracy", ["clean_accuracy>=0.9"]),
        ("val/clean_accuracy,robust-accuracy", [" clean_accuracy = 90% "]),
        (["clean_accuracy", "+robust_accuracy"], ["clean_accuracy≥0.9", "clean_accuracy=.9"]),
    ],
)
def test_an_objective_may_be_typed_in_many_ways(terms, floors):
    wanted = Objective(("clean_accuracy", "robust_accuracy"), {"clean_accuracy": 0.9})
    assert read_objective(terms, {"clean_accuracy": 0.5}, floors) == wanted


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"objective": "robust"}, "unknown metric of avae: 'robust'; the nearest is 'robust_accuracy'"),
        ({"objective": "-train/loss"}, "comes from training"),
        ({"objective": "tuned_sigma2"}, "comes from training"),
        ({"objective": "test/clean_accuracy"}, "never chooses"),
        ({"objective": "mse,-mse"}, "both raises and lowers"),
        ({"at_least": ["clean_accuracy=90"]}, "write clean_accuracy=0.9"),
        ({"at_least": ["clean_accuracy=0,9"]}, "not METRIC=NUMBER"),
        ({"at_least": ["mse<=0.1"]}, "not METRIC=NUMBER"),
        ({"at_least": ["color/clean_accuracy=0.5"]}, "unknown metric"),
    ],
)
def test_a_bad_objective_is_refused_before_training(flags, message):
    with pytest.raises(BadInput, match=message):
        make_plan("sweep_rho", sweep_rho, scale="smoke", **flags)


@pytest.mark.parametrize("size", ["--seeds 2", "--budget 40"])
def test_the_most_robust_that_meets_the_floor_wins(tmp_path, size):
    go, searched = launch(tmp_path, f"{size} --at-least clean_accuracy=0.9")
    assert go.judged().best["rho"] == 0.5
    assert go.judged().ties == []
    assert "with clean accuracy at least 0.9 on validation" in go.verdict()
    assert {row["rho"] for arm in go.judged().confirmed for row in arm.rows if not row["baseline"]} == {0.3, 0.5}
    if "budget" in size:
        trials = Counter(slot.configuration.params["rho"] for slot in searched)
        assert trials[0.9] < trials[0.5], trials  # The most robust arm is far under the floor.
    view = json.loads(json.loads(saved_view(Ledger(go.folder)))["state"])
    assert view["searchFilter"] == "metrics.`val/clean_accuracy` >= 0.900000"


def test_a_floor_that_nothing_meets_gives_no_answer_and_the_race_looks_for_it(tmp_path):
    go, searched = launch(tmp_path, "--budget 30 --at-least clean_accuracy=0.955")
    assert go.judged().best is None
    assert "The nearest is rho=0.1" in go.verdict()
    assert "clean accuracy is 0.950 on validation, under the floor of 0.955" in go.verdict()
    assert sum(slot.configuration.params["rho"] == 0.1 for slot in searched) > len(searched) / 3


def test_a_baseline_under_the_floor_bears_no_claim(tmp_path):
    go, _ = launch(tmp_path, "--seeds 2 --at-least robust_accuracy=0.2")
    assert go.judged().margins == []
    assert "no margin over vae, which never meets the floor" in go.verdict()


@pytest.mark.parametrize("size", ["--seeds 2", "--budget 20"])
def test_a_small_metric_is_minimised_in_its_own_scale(tmp_path, size):
    go, _ = launch(tmp_path, f"{size} --objective -mse")
    assert go.judged().best["rho"] == 0.1
    assert go.judged().ties == []
    assert "worse, +0.0001 in mse" in go.verdict()
    assert "Intervals cover seeds and not the test images" in go.verdict()


def test_the_report_follows_a_mean_under_a_floor(tmp_path):
    go, _ = launch(tmp_path, "--seeds 2 --objective robust_accuracy,-mse --at-least clean_accuracy=0.88")
    answer = publish(Store(tmp_path), Ledger(go.folder))
    assert answer.verdict.scores["val/objective"] == pytest.approx((0.449 - 0.001699) / 2)
    assert "validation mean of minus mse and robust accuracy against rho" in answer.report.read_text()
    assert (go.folder / "figures/validation-clean-accuracy-against-rho.svg").read_text().count(">misses a floor<") == 1
    assert "val objective,val s.d." in (go.folder / "table.csv").read_text()


def finished(method, data, objective, **params):
    assignment = Assignment(trial=0, method=method.name, params=SMALL | params, seed=0, objective=objective)
    return Trial(replace(assignment, score_test=True), METHODS, data).advance()


def test_a_floor_decides_which_probe_a_trial_takes(digits):
    free = finished(VAE, digits, Objective(("robust_accuracy",)), epochs=8, eps=0.1).points[-1].metrics
    floor = max(value for key, value in free.items() if key.startswith("frontier/val") and key.endswith("clean"))
    assert free["val/clean_accuracy"] < floor
    objective = Objective(("robust_accuracy",), {"clean_accuracy": floor})
    assert finished(VAE, digits, objective, epochs=8, eps=0.1).points[-1].metrics["val/clean_accuracy"] == floor


def test_a_users_metric_is_logged_for_each_image_and_can_be_averaged(digits):
    class Measured(VAE):
        def image_metrics(self, x, labels):
            return {"ink": x.mean((1, 2, 3)), "broken": torch.full(labels.shape, math.nan)}

    update = finished(Measured, digits, Objective(("balanced_accuracy", "-ink")))
    metrics, ink = update.points[-1].metrics, digits.test.floats(slice(None)).mean().item()
    assert metrics["test/ink"] == pytest.approx(ink)
    assert metrics["test/objective"] == pytest.approx((metrics["test/balanced_accuracy"] - ink) / 2)
    assert from_text(update.per_image["test/objective"]).mean() == pytest.approx(metrics["test/objective"])
    assert finished(Measured, digits, Objective(("broken",))).state == "diverged"

    sweep = Sweep(question="?", method=Measured, axis={"latent": [2, 4]}, baselines=[VAE], objective="-ink")
    with pytest.raises(BadInput, match="unknown metric of vae: 'ink'"):
        make_plan("mine", replace(sweep, scales={"quick": Scale()}))
    assert "val/ink" in study.train_trial(Measured, {"epochs": 1, "train_size": 100, "val_size": 20}).metrics
