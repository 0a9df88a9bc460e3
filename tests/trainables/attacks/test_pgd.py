import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from trainables.attacks.pgd import pgd
from trainables.config import Config
from trainables.evaluation.scores import accuracies
from trainables.randomness import stream
from trainables.threat_model import Linf


def images(seed, n=16):
    return torch.rand(n, 1, 4, 4, dtype=torch.float64, generator=stream("cpu", seed))


def wiggly(x):
    return (7 * x).sin().flatten(1).sum(1)


@given(st.floats(0, 1), st.integers(1, 6), st.integers(0, 99))
def test_stays_in_the_ball_and_the_pixel_range(eps, steps, seed):
    x = images(seed).round(decimals=1)
    adversarial = pgd(wiggly, x, Linf(eps).random_offset(x, stream("cpu", seed)), Linf(eps), steps)
    assert (adversarial - x).abs().max() <= eps + 1e-12
    assert 0 <= adversarial.min() <= adversarial.max() <= 1


def test_a_zero_radius_returns_the_images():
    x = images(0)
    assert torch.equal(pgd(wiggly, x, Linf(0.0).random_offset(x, stream("cpu")), Linf(0.0), 5), x)


@pytest.mark.parametrize("steps", [1, 20])
def test_lowers_a_linear_margin_by_eps_times_the_l1_norm(steps):
    x, w = 0.2 + 0.6 * images(0), images(1, n=1).flatten() - 0.5

    def margin(a):
        return a.flatten(1) @ w + 0.3

    adversarial = pgd(lambda a: -margin(a), x, Linf(0.1).random_offset(x, stream("cpu")), Linf(0.1), steps)
    torch.testing.assert_close(margin(x) - margin(adversarial), 0.1 * w.abs().sum().expand(16))


def test_the_random_start_escapes_a_point_with_no_gradient():
    x = 0.2 + 0.6 * images(0)
    adversarial = pgd(
        lambda a: (a - x).square().flatten(1).sum(1), x, Linf(0.1).random_offset(x, stream("cpu")), Linf(0.1), 5
    )
    torch.testing.assert_close((adversarial - x).abs(), torch.full_like(x, 0.1))


def test_alters_no_parameter_gradient_buffer_or_mode():
    network = nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.BatchNorm1d(8), nn.Linear(8, 2)).double()
    before = copy.deepcopy(network.state_dict())
    accuracies(network, images(0), torch.arange(16) % 2, Config(attack_steps=5), stream("cpu"))
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in network.parameters())
    assert all(module.training for module in network.modules())


def test_robust_accuracy_of_a_linear_classifier_is_its_closed_form():
    x, w = 0.2 + 0.6 * images(0, n=400), images(1, n=1).flatten() - 0.5
    network = nn.Sequential(nn.Flatten(), nn.Linear(16, 2)).double()
    network[1].load_state_dict({"weight": torch.stack([0 * w, w]), "bias": torch.stack([0 * w.sum(), -0.5 * w.sum()])})
    labels = torch.arange(400) % 2
    margin = ((x.flatten(1) - 0.5) @ w) * (2 * labels - 1)
    right = accuracies(network, x, labels, Config(eps=0.03, attack_steps=10), stream("cpu"))
    assert torch.equal(right["clean_accuracy"], margin > 0)
    assert torch.equal(right["robust_accuracy"], margin > 0.03 * w.abs().sum())
    assert 0 < right["robust_accuracy"].sum() < right["clean_accuracy"].sum()


def test_a_classifier_that_is_always_wrong_scores_zero():
    network = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(16), nn.Linear(16, 2)).double()
    x = images(0)
    right = accuracies(network, x, 1 - network.eval()(x).argmax(1), Config(attack_steps=2), stream("cpu"))
    assert right["robust_accuracy"].tolist() == [False] * 16
