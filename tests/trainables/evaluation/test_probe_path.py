"""The score: a probe chosen along a path of penalties, attacked on two losses."""

from dataclasses import asdict

import pytest
import torch
from torch import nn

from trainables.attacks.losses import cross_entropy, margin
from trainables.config import Config
from trainables.data.splits import as_float
from trainables.evaluation.probe import fit_probes
from trainables.evaluation.probe_path import allowed_probes, best_probe
from trainables.evaluation.references import Pixels, score_references
from trainables.evaluation.robustness import ScoringAttack
from trainables.evaluation.scores import score_alone
from trainables.objective import ROBUST_ACCURACY
from trainables.randomness import stream
from trainables.threat_model import Linf

PENALTIES = ("0.0001", "0.01", "0.1", "10")


def scored(data, splits=("val",), **values):
    return score_alone(Pixels(Config(**values), data.shape), data, splits, 0, ROBUST_ACCURACY)


def flags(*counts, n=100):
    return torch.stack([torch.arange(n) < count for count in counts])


def test_the_path_chooses_what_separate_fits_would_and_the_classifier_holds_it(digits):
    alone = {penalty: scored(digits, probe_penalty=penalty).metrics for penalty in PENALTIES}
    best_clean = max(metrics["val/clean_accuracy"] for metrics in alone.values())
    allowed = [penalty for penalty in PENALTIES if alone[penalty]["val/clean_accuracy"] >= best_clean - 0.05 - 1e-9]
    expected = max(allowed, key=lambda penalty: alone[penalty]["val/robust_accuracy"])
    assert expected != PENALTIES[0] and allowed != list(PENALTIES)

    found = scored(digits, ("val", "test"), probe_penalty=",".join(PENALTIES))
    assert found.metrics["val/probe_penalty"] == float(expected)
    assert found.metrics["val/robust_accuracy"] == pytest.approx(alone[expected]["val/robust_accuracy"], abs=0.011)
    assert found.metrics["test/robust_accuracy"] == found.metrics[f"frontier/test/{expected}/robust"]
    right = found.classifiers["class"](as_float(digits.test.images)).argmax(1) == digits.test.first_labels
    assert torch.equal(right, found.by_image["test/clean_accuracy"].bool())


def test_five_points_of_clean_accuracy_may_go_and_no_more():
    clean, labels = flags(90, 85, 84), torch.arange(100) % 10
    assert allowed_probes(clean, labels).tolist() == [True, True, False]
    assert best_probe(flags(10, 40, 80), clean, allowed_probes(clean, labels)) == 1
    assert best_probe(flags(40, 40, 80), clean, allowed_probes(clean, labels)) == 0


def test_a_probe_that_only_names_the_commonest_class_is_not_chosen():
    labels = (torch.arange(1000) >= 950).long()
    assert allowed_probes(flags(990, 950, n=1000), labels).tolist() == [True, False]


def test_the_margin_brings_pgd_nearer_to_a_linear_models_exact_robust_accuracy(digits):
    x, labels = as_float(digits.val.images), digits.val.first_labels
    ((weight, bias),) = fit_probes(as_float(digits.train.images).flatten(1), digits.train.first_labels, 10, [0.1])
    (linear := nn.Linear(784, 10)).load_state_dict({"weight": weight, "bias": bias})
    model, threat = nn.Sequential(nn.Flatten(), linear), Linf(0.1)

    low, high = (bound.flatten(1)[:, None] for bound in threat.ball(x))
    against = weight[None] - weight[labels][:, None]
    leads = torch.maximum(against * low, against * high).sum(2) + bias - bias[labels][:, None]
    exact = leads.amax(1) <= 0

    clean, offset = model(x).argmax(1) == labels, threat.random_offset(x, stream("cpu"))
    one, two = (
        ScoringAttack(threat, 20, 2.5, losses).survivors(model, x, labels, offset, clean)
        for losses in ((cross_entropy,), (cross_entropy, margin))
    )
    assert (exact <= two).all() and (two <= one).all()
    assert (two.sum() - exact.sum()) < (one.sum() - exact.sum()) / 2


def test_the_references_are_the_probe_on_pixels_and_the_commonest_class(digits):
    found = score_references(digits, asdict(Config(probe_penalty="0.1")), ROBUST_ACCURACY, ["val"])
    ((weight, bias),) = fit_probes(as_float(digits.train.images).flatten(1), digits.train.first_labels, 10, [0.1])
    right = (as_float(digits.val.images).flatten(1) @ weight.T + bias).argmax(1) == digits.val.first_labels
    assert found["pixels"]["val/clean_accuracy"] == right.double().mean()
    assert found["commonest"] == {"val/clean_accuracy": 0.1, "val/robust_accuracy": 0.1}
    assert not [key for key in found["pixels"] if "test" in key]
