"""The masking checks, on made-up flags and on real attacks."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from study.analysis.masking import BLIND_ATTACKS, GRADIENT_ATTACKS, above_chance, masking_checks
from trainables.attacks.catalogue import ATTACKS
from trainables.attacks.job import run_attack
from trainables.data.splits import as_float
from trainables.evaluation.probe import fit_probes
from trainables.threat_model import Linf


def first(count, n=200):
    return (np.arange(n) < count).tolist()


def failures(n=200, flat=0, radii=None, **survivors):
    """By default every attack leaves the same half of the images."""
    names = (*GRADIENT_ATTACKS, *BLIND_ATTACKS, "autoattack")
    robust = {name: first(survivors.get(name.replace("-", "_"), n // 2), n) for name in names}
    by_radius = {radius: first(count, n) for radius, count in ({0: n, 0.1: n // 2, 1: 0} | (radii or {})).items()}
    return {check.name for check in masking_checks(robust, by_radius, first(flat, n), 0.1) if not check.passed}


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        ({}, set()),
        ({"fgsm": 90}, {"one step"}),
        ({"radii": {0.2: 110}}, {"radius"}),
        ({"radii": {1: 40}}, {"no limit"}),
        ({"pgd_long": 90}, {"convergence"}),
        ({"noise": 90}, {"noise", "per image"}),
        ({"square": 90}, {"square", "per image"}),
        ({"transfer": 90}, {"transfer", "per image"}),
        ({"flat": 10}, {"gradients"}),
        ({"autoattack": 85}, set()),
        ({"autoattack": 70}, {"stronger attack"}),
        ({"n": 10_000, "pgd_long": 4950}, set()),
    ],
)
def test_each_sign_fails_its_own_check(change, failed):
    assert failures(**change) == failed


@pytest.mark.parametrize("attack", ["fgsm", "pgd_long", "noise", "square", "transfer", "autoattack"])
def test_one_image_in_a_small_audit_condemns_nothing(attack):
    assert failures(n=8, flat=1, radii={1: 1, 0.2: 5}, **{attack: 3}) == set()


def test_chance_is_a_one_sided_binomial_test():
    for right in range(10, 40):
        assert above_chance(right / 200, 200, 0.1).passed == (stats.binomtest(right, 200, 0.1, "greater").pvalue < 0.05)


@pytest.mark.parametrize(("accuracy", "name"), [(1.0, "too few images"), (0.99, "chance"), (0.5, "chance")])
def test_under_uneven_classes_a_perfect_model_is_not_called_collapsed(accuracy, name):
    check = above_chance(accuracy, 200, 0.99)
    assert (check.name, check.passed) == (name, False)
    assert above_chance(accuracy, 2000, 0.99).passed == (accuracy == 1)


class Rounding(nn.Module):
    def forward(self, x):
        return (255 * x).round() / 255


@pytest.mark.parametrize(
    ("front", "gain", "failed"),
    [(nn.Identity(), 1, set()), (Rounding(), 1, {"gradients", "square"}), (nn.Identity(), 10_000, {"gradients"})],
    ids=["honest", "rounded input", "huge logits"],
)
def test_real_attacks_flag_a_masked_model_and_pass_the_same_one_unmasked(digits, front, gain, failed):
    ((weight, bias),) = fit_probes(as_float(digits.train.images).flatten(1), digits.train.first_labels, 10, [1e-4])
    (linear := nn.Linear(784, 10)).load_state_dict({"weight": gain * weight, "bias": gain * bias})
    model, x, labels = (
        nn.Sequential(front, nn.Flatten(), linear),
        as_float(digits.val.images[:60]),
        digits.val.first_labels[:60],
    )

    def run(name, eps):
        return run_attack(name, ATTACKS[name], model, x, labels, Linf(eps))

    robust = {name: run(name, 0.05).robust[0] for name in (*GRADIENT_ATTACKS, "noise", "square", "cw-linf")}
    by_radius = {eps: run("pgd", eps).robust[0] for eps in (0, 0.05, 1)}
    flat = torch.tensor(run("fgsm", 0).flat) & torch.tensor(by_radius[0])
    checks = masking_checks(robust | {"autoattack": robust["cw-linf"]}, by_radius, flat.tolist(), 0.1)
    found = {check.name for check in checks if not check.passed}
    assert found >= failed
    assert bool(found) == bool(failed)
    assert ("stronger attack" in found) == (gain > 1), "the margin loss exposes the gap"
