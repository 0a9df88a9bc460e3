"""What every norm must do."""

import subprocess
import sys

import pytest
import torch
from torch.func import vmap

from tests.trainables.attacks.helpers import images
from trainables.attacks.pgd import pgd
from trainables.config import Config
from trainables.randomness import stream
from trainables.threat_model import L2, NORMS, Linf, scoring_threat


def test_a_config_and_its_parameters_give_the_same_threat_model():
    assert scoring_threat(Config(eps=0.2)) == scoring_threat({"eps": 0.2}) == Linf(0.2)


def test_it_is_imported_without_torch():
    code = "import sys, trainables.threat_model; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("norm", NORMS.values())
def test_only_the_unlimited_radius_lets_black_become_white(norm):
    black, white = torch.zeros(1, 3, 4, 4), torch.ones(1, 3, 4, 4)
    radius = norm(0).unlimited_radius((3, 4, 4))
    unlimited, smaller = norm(radius), norm(0.99 * radius)
    torch.testing.assert_close(unlimited.project(white, unlimited.ball(black)), white)
    assert smaller.project(white, smaller.ball(black)).min() < 1


@pytest.mark.parametrize("norm", NORMS.values())
def test_each_member_of_a_stack_attacks_at_its_own_radius(norm):
    x, radii = images(4), torch.tensor([0.0, 0.05, 0.2])
    offset = norm(1).random_offset(x, stream("cpu"))

    def attack(radius):
        return pgd(lambda images: (7 * images).sin(), x, offset, norm(radius), steps=3)

    stacked = vmap(attack)(radii)
    torch.testing.assert_close(stacked, torch.stack([attack(radius) for radius in radii.tolist()]))
    assert stacked[0].equal(x)
    assert not stacked[1].equal(stacked[2])


def test_l2_starts_are_uniform_in_the_ball():
    lengths = L2(1).random_offset(torch.zeros(4000, 1, 2, 2), stream("cpu")).flatten(1).norm(dim=1)
    assert lengths.max() <= 1
    assert (lengths < 0.8).float().mean() == pytest.approx(0.8**4, abs=0.03)


@pytest.mark.parametrize("scale", [1, 1e-30])
def test_l2_reaches_the_optimum_of_a_linear_objective_where_pixels_are_black(scale):
    x, slope = torch.tensor([0.0, 0.0, 0.5, 0.5]).view(1, 1, 2, 2), torch.tensor([[-9.0, 1], [2, -2]])
    found = pgd(lambda images: scale * slope * images, x, torch.zeros_like(x), L2(0.3), steps=2)
    torch.testing.assert_close(found.flatten(), torch.tensor([0, 0.1, 0.7, 0.3]))
