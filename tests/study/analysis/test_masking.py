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


def checked(n=200, flat=0, radii=None, two_losses=True, others=None, **survivors):
    """Return the failed checks and the remarks. By default every attack leaves the same half of the images."""
    others = n // 2 if others is None else others
    names = (*GRADIENT_ATTACKS, *BLIND_ATTACKS, "autoattack")
    robust = {name: first(survivors.get(name.replace("-", "_"), others), n) for name in names}
    by_radius = {radius: first(count, n) for radius, count in ({0: n, 0.1: others, 1: 0} | (radii or {})).items()}
    checks = masking_checks(robust, by_radius, first(flat, n), 0.1, two_losses)
    return {check.name for check in checks if not check.passed}, {check.name for check in checks if check.is_remark}


@pytest.mark.parametrize(
    ("change", "failed", "remarks"),
    [
        ({}, set(), set()),
        ({"fgsm": 90}, set(), {"one step"}),
        ({"radii": {0.2: 110}}, set(), {"radius"}),
        ({"radii": {1: 40}}, {"no limit"}, set()),
        ({"pgd_long": 90}, set(), {"convergence"}),
        ({"noise": 90}, set(), {"noise", "per image"}),
        ({"n": 1000, "square": 470}, set(), {"square", "per image"}),
        ({"square": 80}, set(), {"square", "per image"}),
        ({"square": 79}, {"square", "stronger attack"}, {"per image"}),
        ({"transfer": 70}, {"transfer", "stronger attack"}, {"per image"}),
        ({"flat": 10}, {"gradients"}, set()),
        ({"autoattack": 85}, set(), set()),
        ({"autoattack": 70}, {"stronger attack"}, set()),
        ({"others": 16, "autoattack": 2}, {"stronger attack"}, set()),
        ({"autoattack": 70, "cw_linf": 72}, set(), set()),
        ({"autoattack": 70, "cw_linf": 72, "two_losses": False}, {"stronger attack"}, set()),
        ({"n": 500, "others": 0}, {"nothing left"}, set()),
        ({"n": 50, "others": 0}, set(), set()),
        ({"n": 10_000, "pgd_long": 4950}, set(), set()),
    ],
)
def test_each_sign_fails_its_own_check_or_passes_with_a_remark(change, failed, remarks):
    assert checked(**change) == (failed, remarks)


@pytest.mark.parametrize("attack", ["fgsm", "pgd_long", "noise", "square", "transfer", "autoattack"])
def test_one_image_in_a_small_audit_condemns_nothing(attack):
    assert checked(n=8, flat=1, radii={1: 1, 0.2: 5}, **{attack: 3}) == (set(), set())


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

    robust = {name: run(name, 0.05).robust[0] for name in (*GRADIENT_ATTACKS, "noise", "square")}
    by_radius = {eps: run("pgd", eps).robust[0] for eps in (0, 0.05, 1)}
    flat = torch.tensor(run("fgsm", 0).flat) & torch.tensor(by_radius[0])
    checks = masking_checks(robust | {"autoattack": robust["cw-linf"]}, by_radius, flat.tolist(), 0.1, False)
    found = {check.name for check in checks if not check.passed}
    assert found >= failed
    assert bool(found) == bool(failed)
    assert ("stronger attack" in found) == bool(failed), "Square or the margin loss exposes the gap"
