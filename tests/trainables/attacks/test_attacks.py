"""The attack suite against closed forms and against foolbox."""

import copy
import sys
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.trainables.attacks.helpers import images, network, survivors
from trainables.attacks import black_box, libraries
from trainables.attacks.catalogue import ATTACKS
from trainables.attacks.color import mix_channels
from trainables.attacks.gradient import ascend
from trainables.attacks.job import run_attack
from trainables.errors import BadInput
from trainables.evaluation.probe import Classifier
from trainables.methods import ACL
from trainables.networks.frozen import frozen
from trainables.randomness import stream
from trainables.threat_model import Linf

OUR_LOOP = ["fgsm", "bim", "pgd", "pgd-strong", "cw-linf"]
LIBRARIES = {"cw-l2": "foolbox", "square": "pyautoattack"}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def attacked(name, model, x, eps, **changes):
    return ascend(model, x, model(x).argmax(1), Linf(eps), stream("cpu"), **{**ATTACKS[name].settings, **changes})


def distance_to_each_class(model, x, norm):
    """Of a linear model, in the norm whose dual is `norm`; the least is the distance to the boundary."""
    logits, weight = model(x), model[1].weight
    gaps = logits.amax(1, keepdim=True) - logits
    return (gaps / (weight[logits.argmax(1), None] - weight).norm(norm, dim=2)).nan_to_num(torch.inf)


@given(st.sampled_from([*OUR_LOOP, "noise"]), st.floats(0, 1))
def test_outputs_stay_in_the_ball_and_the_pixel_range(name, eps):
    model, x = network(hidden=8), (2 * images(8) - 0.5).clamp(0, 1)
    noise = black_box.noise(model, x, model(x).argmax(1), Linf(eps), stream("cpu"), draws=20)
    result = noise if name == "noise" else attacked(name, model, x, eps, steps=5)
    assert (result - x).abs().max() <= eps + 1e-6 * (eps > 0)
    assert 0 <= result.min() <= result.max() <= 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [name for name in ATTACKS if name != "autoattack"])
def test_an_attack_repeats_and_changes_nothing_that_it_is_given(name, device):
    if device == "cuda" and name in LIBRARIES:
        pytest.importorskip(LIBRARIES[name])
    method = ACL.create({"encoder": "4x4", "head": 4, "latent": 4}, (3, 6, 6), 0)
    model = Classifier(method, torch.randn(4, 4, generator=stream("cpu")), torch.zeros(4)).to(device)
    x, short = images(5, 3, 6).to(device), {"steps": 4, "generations": 2, "draws": 9, "queries": 9, "angles": 3}
    attack = replace(ATTACKS[name], settings={key: short.get(key, v) for key, v in ATTACKS[name].settings.items()})
    labels, before = frozen(model)(x).argmax(1), copy.deepcopy((model.state_dict(), x, torch.get_rng_state()))
    assert run_attack(name, attack, model, x, labels, Linf(0.1)) == run_attack(
        name, attack, model, x, labels, Linf(0.1)
    )
    torch.testing.assert_close((model.state_dict(), x, torch.get_rng_state()), before, rtol=0, atol=0)
    assert all(module.training for module in model.modules())
    assert all(parameter.grad is None and parameter.requires_grad for parameter in model.parameters())


def test_a_frozen_copy_is_the_same_function_with_contiguous_gradients():
    method = ACL.create({"encoder": "4x8"}, (3, 8, 8), 0)
    method.encode(x := images(9, 3, 8).requires_grad_())  # moves the running statistics
    model = Classifier(method, torch.randn(4, 8), torch.zeros(4)).eval()
    ours, theirs = frozen(model)(x), model(x)
    gradients = [torch.autograd.grad(logits.square().sum(), x)[0] for logits in (ours, theirs)]
    torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]))
    assert gradients[0].is_contiguous()


@pytest.mark.parametrize("name", OUR_LOOP)
def test_two_linear_classes_have_a_closed_form(name):
    model, x = network(2), images()
    labels, weight = model(x).argmax(1), model[1].weight
    corner = x - 0.04 * (weight[labels] - weight[1 - labels]).sign().view_as(x)
    torch.testing.assert_close(attacked(name, model, x, 0.04, drop=False), corner)
    safe = distance_to_each_class(model, x, 1).amin(1) > 0.04
    assert survivors(name, model, x, 0.04).equal(safe)
    assert 10 < safe.sum() < 54


def test_no_attack_beats_a_linear_models_true_accuracy_and_autoattack_meets_it():
    model, x = network(5), images(100)
    safe = distance_to_each_class(model, x, 1).amin(1) > 0.03
    assert all((survivors(name, model, x, 0.03) >= safe).all() for name in (*OUR_LOOP, "noise", "square"))
    assert 10 < safe.sum() <= survivors("autoattack", model, x, 0.03).sum() <= safe.sum() + 1


def test_fgsm_bim_and_pgd_are_foolboxs():
    import foolbox  # here, so that the CUDA tests run without it

    model, x = network(hidden=8), (2 * images(200) - 0.5).clamp(0, 1)
    wrapped, labels = foolbox.PyTorchModel(model, (0, 1), "cpu"), model(x).argmax(1)
    for name, theirs in [
        ("fgsm", foolbox.attacks.FGSM()),
        ("bim", foolbox.attacks.LinfBasicIterativeAttack(rel_stepsize=0.25)),
    ]:
        expected = theirs(wrapped, x, labels, epsilons=0.05)[1]
        torch.testing.assert_close(attacked(name, model, x, 0.05, drop=False), expected, rtol=0, atol=1e-6)
    assert attacked("bim", model, x, 0.05, steps=1, stride=1).equal(attacked("fgsm", model, x, 0.05))
    broken = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=50).repeat(10)(wrapped, x, labels, epsilons=0.05)[2]
    assert 20 < survivors("pgd-strong", model, x, 0.05).sum() <= (~broken).sum()


def test_dropping_images_gives_the_answer_of_trying_every_iterate():
    model, x = network(hidden=32), images(300)
    labels = model(x).argmax(1)
    iterates = [attacked("pgd", model, x, 0.03, steps=steps, drop=False) for steps in range(21)]
    withstood = torch.stack([model(iterate).argmax(1) == labels for iterate in iterates]).all(0)
    assert (model(attacked("pgd", model, x, 0.03)).argmax(1) == labels).equal(withstood)
    assert 30 < withstood.sum() < 270


def test_more_restarts_never_spare_an_image():
    model, x = network(hidden=32), images(300)
    flags = torch.stack([survivors("pgd", model, x, 0.05, steps=1, restarts=n) for n in (1, 2, 5, 10)])
    assert (flags[1:] <= flags[:-1]).all()
    assert flags[-1].sum() < flags[0].sum()


def test_cw_l2_comes_within_a_few_percent_of_a_linear_boundary():
    model, x = network(2), images(16)
    labels, least = model(x).argmax(1), distance_to_each_class(model, x, 2).amin(1)
    outcome = run_attack("cw-l2", ATTACKS["cw-l2"], model, x, labels, Linf(0))
    assert not any(outcome.robust[0])
    ratios = torch.tensor(outcome.distances) / least
    assert 1 <= ratios.min() <= ratios.median() < 1.03


@pytest.mark.parametrize(("pixels", "channels"), [(1, 1), (3, 3)])
def test_one_pixel_breaks_a_model_that_reads_one_and_tries_whole_populations_at_once(pixels, channels):
    x, batches = images(3, channels, 20), []

    def model(batch):
        batches.append(len(batch))
        return torch.stack([0.99 - batch[:, -1, 19, 7], torch.zeros(len(batch))], 1)

    settings = {**ATTACKS["one-pixel"].settings, "pixels": pixels}
    result = black_box.one_pixel(model, x, torch.zeros(3).long(), Linf(0), stream("cpu"), **settings)
    assert batches[0] == 3 * 400
    assert (model(result).argmax(1) == 1).all()
    assert (result != x).any(1).sum((1, 2)).max() <= pixels


def test_spatial_moves_are_exact_and_the_grid_is_tried_in_batches():
    x = images(2, 3, 32)
    still, shifted, turned = black_box.move(x, torch.tensor([[0.0, 0, 0], [0, 2, -3], [90, 0, 0]]))
    expected = torch.zeros_like(x)
    expected[..., 2:, :-3] = x[..., :-2, 3:]
    torch.testing.assert_close((still, shifted, turned), (x, expected, x.rot90(1, (2, 3))))
    grid, batches = black_box.spatial_grid(32, 32, **ATTACKS["spatial"].settings), []
    assert (len(grid.unique(dim=0)), grid.amax(0).tolist()) == (775, [30, 3, 3])
    assert (grid.abs().amax(1) == 0).sum() == 1

    def corner_is_lit(batch):
        batches.append(len(batch))
        return torch.stack([batch[:, 0, 0, 0], torch.full((len(batch),), 1e-3)], 1)

    result = black_box.spatial(corner_is_lit, x, torch.tensor([0, 0]), Linf(0), stream("cpu"), angles=31, shifts=5)
    assert (result[:, 0, 0, 0] < 1e-3).all()
    batches.clear()
    black_box.spatial(corner_is_lit, 0 * x, torch.tensor([1, 1]), Linf(0), stream("cpu"), angles=31, shifts=5)
    assert (sum(batches), len(batches)) == (2 * 775, 3)


def test_color():
    x = images(4, 3)
    torch.testing.assert_close(mix_channels(x, 1.5 * torch.eye(3)), x)
    grey = mix_channels(x, torch.tensor([0.2, 0.9, 0.4]).expand(3, 3))
    torch.testing.assert_close(grey, grey[:, :1].expand_as(x))
    with pytest.raises(BadInput, match="three channels"):
        mix_channels(images(), torch.eye(3))
    model = network(channels=3)
    draws = run_attack("color", ATTACKS["color"], model, x := images(64, 3), model(x).argmax(1), Linf(0)).robust
    assert len(set(map(tuple, draws))) > 20


def test_huge_logits_blind_the_cross_entropy_but_not_the_margin():
    model, x = network(hidden=8), images(200)
    loud = copy.deepcopy(model)
    loud[-1].weight *= 10_000
    assert survivors("cw-linf", loud, x, 0.05).equal(survivors("cw-linf", model, x, 0.05))
    assert survivors("pgd", loud, x, 0.05).sum() > survivors("pgd", model, x, 0.05).sum() + 40


@pytest.mark.parametrize(("classes", "channels"), [(2, 1), (3, 3), (10, 1)])
def test_autoattack_finishes_when_images_survive_and_restores_what_it_changes(classes, channels):
    model, x = network(classes, channels), images(2, channels)
    state, hook, earlier = torch.get_rng_state(), lambda *_: None, sys.gettrace()
    sys.settrace(hook)
    with libraries._globals_restored(x.device):
        sys.settrace(None)
    assert sys.gettrace() is hook
    sys.settrace(earlier)
    assert survivors("autoattack", model, x, 1e-5).all()
    assert torch.get_rng_state().equal(state)


def test_an_image_that_is_wrong_when_clean_is_never_robust():
    model, x = network(), images()
    assert not survivors("pgd", model, x, 0.5, labels=(model(x).argmax(1) + 1) % 3).any()
