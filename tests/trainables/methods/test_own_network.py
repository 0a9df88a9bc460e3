"""A user's `nn.Module` as a method."""

import pytest
import torch
from torch import nn

import study
import trainables
from search_spaces import Sweep
from study.planning.planner import make_plan
from trainables.checkpoint import from_bytes, to_bytes
from trainables.errors import BadInput
from trainables.methods import PGDAT, Supervised
from trainables.randomness import stream

SHORT = {"epochs": 2, "lr": 0.01, "train_size": 500, "val_size": 100, "attack_steps": 2, "train_attack_steps": 2}


def test_its_own_head_is_the_classifier_and_trials_share_no_weights():
    built_once = nn.Sequential(nn.Flatten(), nn.LazyLinear(16), nn.Dropout(), nn.Linear(16, 10), nn.LogSoftmax(1))

    class Mine(PGDAT):
        def build_network(self):
            return built_once

    trial, x = study.train_trial(Mine, SHORT), torch.rand(3, 1, 28, 28)
    assert trial.model(x).equal(trial.model.method.network(x))
    assert trial.metrics["val/clean_accuracy"] > 0.4
    assert study.train_trial(Mine, SHORT).metrics == trial.metrics


@pytest.mark.parametrize(("norm", "order", "radius"), [("linf", torch.inf, 0.1), ("l2", 2, 1.5)])
def test_the_helper_attacks_in_the_studys_norm(digits, norm, order, radius):
    method = study.train_trial(PGDAT, SHORT | {"norm": norm}).model.method
    method.prepare(digits)
    batch = method.batch(torch.arange(50), stream("cpu"))
    attacked = method.pgd(batch)
    assert (attacked - batch["x"]).flatten(1).norm(order, dim=1).max().item() == pytest.approx(radius, rel=1e-3)
    assert method.loss(batch)["loss"] > 1.05 * Supervised.loss(method, batch)["loss"]
    assert method.pgd(batch, lambda x: x.sum()).sum() > attacked.sum()


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Sequential(nn.Flatten(), nn.Linear(784, 5)), r"gives \[2, 5\] for two images, and 10 classes need"),
        (nn.Conv2d(3, 4, 3), r"cannot take images of shape \(1, 28, 28\)"),
        (None, "must be an nn.Module"),
    ],
)
def test_a_network_that_does_not_fit_the_data_is_refused_before_training(network, message):
    class Mine(Supervised):
        def build_network(self):
            return network

    with pytest.raises(BadInput, match=message):
        make_plan("mine", Sweep(question="?", method=Mine, axis={"lr": [0.1, 0.2]}))


def test_a_users_class_may_have_the_name_of_a_newer_built_in_method(tmp_path):
    study.train_trial(Supervised, {"epochs": 1, "train_size": 64, "val_size": 10}).save(tmp_path / "ours")
    tensors, description = from_bytes((tmp_path / "ours").read_bytes())
    del description["built_in"]  # as the first release wrote the checkpoint of a user's class
    (tmp_path / "theirs").write_bytes(to_bytes(tensors, description))
    with pytest.raises(BadInput, match="import the file that defines it"):
        trainables.load(tmp_path / "theirs")

    class Mine(Supervised):
        name = "supervised"

    assert [type(trainables.load(tmp_path / name).method) for name in ("ours", "theirs")] == [Supervised, Mine]
