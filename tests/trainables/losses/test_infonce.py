"""The loss, the α schedule and the high-pass view. The golden numbers are outputs of the A-InfoNCE authors' code."""

import json
import math
from itertools import permutations
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from trainables.data.augment import high_pass
from trainables.errors import BadInput
from trainables.losses import a_infonce
from trainables.losses.alpha import SHAPES, AlphaSchedule
from trainables.losses.infonce import VARIANTS
from trainables.methods import AdvCL
from trainables.randomness import stream

GOLDEN = json.loads((Path(__file__).parents[2] / "golden/a_infonce.json").read_text())


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def close(ours, theirs, atol=1e-9):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=atol)


def views(n_views=3, images=5, seed=0):
    """Views of one image are alike, as they are in training."""
    noise = torch.randn(n_views + 1, images, 4, dtype=torch.float64, generator=stream("cpu", seed))
    return noise[0] + 0.7 * noise[1:]


def value_and_gradient(x, loss=lambda x, **settings: a_infonce(x, **settings).loss, **settings):
    x = x.clone().requires_grad_()
    value = loss(x, **settings)
    return value.detach(), torch.autograd.grad(value, x)[0]


@pytest.mark.parametrize("case", GOLDEN["loss_cases"], ids=lambda case: case["name"])
def test_golden_losses(case):
    x = double(GOLDEN["inputs"][case["input"]])
    settings = {key: case[key] for key in ("variant", "alpha", "gamma", "tau", "beta")} | {"temperature": case["t"]}
    close(value_and_gradient(x, **settings), (double(case["loss"]), double(case["grad"])))
    assert a_infonce(x, **settings).floor_share * x[..., 0].numel() == pytest.approx(case["rows_at_floor"] or 0)


def pair_by_pair(x, variant, temperature, alpha, gamma, tau, beta):
    """The definition, one scalar at a time."""
    n_views, images, _ = x.shape
    rows = [(view, image) for view in range(n_views) for image in range(images)]
    z = {r: x[r] / (x[r].norm() + (1e-8 if variant == "rocl" else 0)) for r in rows}
    m, n = n_views - 1, n_views * (images - 1)

    def pair_loss(one_sided):
        s = {(r, k): z[r] @ (z[k].detach() if one_sided else z[k]) / temperature for r in rows for k in rows}
        shift = {r: max(s[r, k].item() for k in rows) if variant == "advcl" else 0 for r in rows}
        e = {(r, k): (s[r, k] - shift[r]).exp() for r, k in s}
        negatives = {r: [k for k in rows if k[1] != r[1]] for r in rows}
        p = {r: sum(e[r, k] for k in rows if k[1] == r[1] and k != r) / m for r in rows}
        if tau is None:
            tiny = 1e-8 if variant == "rocl" else 0
            return lambda r, k: -(e[r, k] / (sum(e[r, j] for j in rows if j != r) + tiny) + tiny).log()
        if variant == "standard":
            mean = {r: sum(e[r, k] ** beta for k in negatives[r]) / n for r in rows}
            total = {r: sum(e[r, k] ** (1 + beta) / mean[r] for k in negatives[r]) for r in rows}
            floor = n * math.exp(-1 / temperature)
        else:
            u = {(r, k): (e[r, k] * (k in negatives[r]) + 1e-9) ** beta for r, k in s}
            mean = {r: sum(u[r, k] for k in rows) / len(rows) for r in rows}
            total = {r: sum(u[r, k] * e[r, k] / mean[k] for k in negatives[r]) for r in rows}
            floor = n * math.exp(-2)
        below = {r: p[r] * (m if variant == "standard" else 1) for r in rows}
        below = {r: below[r] + ((total[r] - tau * n * p[r]) / (1 - tau)).clamp(min=floor) for r in rows}
        return lambda r, k: -(e[r, k] / below[k if variant == "advcl" else r]).log()

    both, one, loss = pair_loss(variant == "rocl"), pair_loss(True), 0
    for image in range(images):
        *clean, a = ((view, image) for view in range(n_views))
        loss += sum(both(r, k) for r, k in permutations(clean, 2))
        for c in clean:
            if alpha is not None:
                loss += (1 if variant == "rocl" else 2) * gamma * (alpha * one(c, a) + (1 - alpha) * one(a, c))
            elif variant == "advcl":
                loss += (gamma + gamma**2) * both(a, c)
            else:
                loss += (1 if variant == "rocl" else gamma) * (both(c, a) + both(a, c))
    return loss / len(rows) * {"standard": 1 / m, "advcl": temperature / 0.07 / m, "rocl": 1}[variant]


SETTINGS = st.fixed_dictionaries(
    {
        "variant": st.sampled_from(VARIANTS),
        "temperature": st.floats(0.1, 1),
        "alpha": st.none() | st.floats(0, 1),
        "gamma": st.floats(0, 4),
        "tau": st.none() | st.floats(0, 0.5),
        "beta": st.floats(0, 2),
    }
)


@given(SETTINGS, st.integers(2, 4), st.integers(2, 3), st.integers(0, 99))
def test_other_inputs_match_the_definition(settings, n_views, images, seed):
    x = views(n_views, images, seed)
    close(value_and_gradient(x, **settings), value_and_gradient(x, pair_by_pair, **settings))


def test_closed_forms():
    close(a_infonce(torch.ones(3, 5, 4).double()).loss, double(math.log(14)))
    close(
        a_infonce(torch.eye(5).double().expand(3, 5, 5), temperature=0.3).loss,
        double(2 + 12 / math.e ** (1 / 0.3)).log(),
    )


@pytest.mark.parametrize("n_views", [2, 3, 4])
@pytest.mark.parametrize("alpha", [None, 0.2])
def test_hard_negatives_at_zero_are_plain(n_views, alpha):
    x = views(n_views)
    close(value_and_gradient(x, alpha=alpha, tau=0, beta=0), value_and_gradient(x, alpha=alpha))


def test_alpha_splits_the_gradient_and_not_the_value():
    x = views(2)
    close(a_infonce(views(), alpha=0.5, gamma=1.3).loss, a_infonce(views(), gamma=1.3).loss)
    for alpha, frozen in ((0, 0), (1, 1)):
        gradient = value_and_gradient(x, alpha=alpha)[1]
        assert not gradient[frozen].any()
        assert gradient[1 - frozen].all()


def test_the_variants_meet_where_they_should():
    x = views()
    close(value_and_gradient(x, variant="rocl", alpha=0.5, gamma=2), value_and_gradient(x, variant="rocl"))
    standard = [0.3 / 0.07 * part for part in value_and_gradient(x, temperature=0.3, alpha=0.2)]
    close(list(value_and_gradient(x, variant="advcl", temperature=0.3, alpha=0.2)), standard)


@pytest.mark.parametrize(
    ("settings", "passes"),
    [({}, True), ({"tau": 0.05}, True), ({"alpha": 0.2}, False), ({"variant": "rocl"}, False)],
)
def test_only_two_sided_losses_pass_a_finite_difference_check(settings, passes):
    x = views().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: a_infonce(x, **settings).loss, x, raise_exception=False) == passes


@given(SETTINGS)
def test_permuting_images_and_rotating_embeddings_change_nothing(settings):
    x, rotation = views(), torch.linalg.qr(views(seed=1)[0, :4]).Q
    close(a_infonce(x[:, [3, 0, 4, 1, 2]] @ rotation, **settings).loss, a_infonce(x, **settings).loss)


@pytest.mark.parametrize("key", ["alpha", "gamma"])
def test_the_standard_loss_is_affine(key):
    low, middle, high = (a_infonce(views(), **{"alpha": 0.2, "tau": 0.1, key: v}).loss for v in (0.1, 0.5, 0.9))
    close(middle, (low + high) / 2)
    assert low != high


@pytest.mark.parametrize("tau", [None, 0.1, 0.9])
def test_float32_holds_at_the_lowest_temperature_and_under_autocast(tau):
    x, settings = views(images=16), {"temperature": 0.01, "alpha": 0.2, "tau": tau, "beta": 2}
    forward = torch.autocast("cpu", torch.bfloat16)(lambda x: a_infonce(x, **settings).loss)
    value, gradient = value_and_gradient(x.float(), forward)
    torch.testing.assert_close(
        (value.double(), gradient.double()), value_and_gradient(x, **settings), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (views(), {"variant": "advlc"}, "nearest is 'advcl'"),
        (views(), {"tau": 1}, "class prior"),
        (views(), {"temperature": 0}, "above 0"),
        (views(images=1), {}, "two images"),
        (views()[0], {}, r"\[V, B, D\]"),
    ],
)
def test_bad_arguments_are_named(x, settings, message):
    with pytest.raises(BadInput, match=message):
        a_infonce(x, **settings)


@pytest.mark.parametrize("case", GOLDEN["alpha_schedule_cases"])
def test_golden_alphas_also_across_a_restore(case):
    settings = {key: case[key] for key in ("alpha_min", "alpha_max", "d_min")}
    config = AdvCL.Config(alpha_schedule="linear", d_min_relative=False, **settings)
    saved = AlphaSchedule(config).state_dict()
    for step in case["steps"]:
        (schedule := AlphaSchedule(config)).load_state_dict(saved)
        alpha = schedule(double(step["d"]), step["batch_size"], warming_up=step["epoch"] < case["warmup_epochs"])
        close(alpha, double(step["alpha"]))
        saved = schedule.state_dict()


@given(
    st.sampled_from([*SHAPES, "learned"]), st.floats(0, 0.5), st.floats(0, 1.5), st.lists(st.floats(0, 1), min_size=3)
)
def test_alpha_stays_in_its_range_and_never_rises_with_distance(shape, alpha_min, d_min, knots):
    knots = {f"alpha_knot{n + 1}": knots[n] for n in range(3)}
    schedule = AlphaSchedule(AdvCL.Config(alpha_schedule=shape, alpha_min=alpha_min, d_min=d_min, **knots))
    assert schedule(double(1e-6), 4, warming_up=False) == alpha_min, "with no warm-up there is no d_max"
    schedule(double(2), 4, warming_up=True)
    alphas = schedule(torch.arange(301).double() / 100, 4, warming_up=False)
    assert (alphas.diff() <= 1e-12).all()
    close(alphas[[0, -1]], double([alpha_min if shape == "constant" else 0.5, alpha_min]))


def test_each_shape_a_quarter_of_the_way():
    expected = {"constant": 0, "linear": 0.25, "cosine": 0.146447, "exponential": 0.032059, "step": 0, "learned": 0.1}
    for shape, share in expected.items():
        schedule = AlphaSchedule(AdvCL.Config(alpha_schedule=shape, alpha_min=0, alpha_max=1, alpha_knot3=0.1))
        schedule(double(8), 4, warming_up=True)
        close(schedule(double(7), 4, warming_up=False), double(share), atol=1e-6)


@pytest.mark.parametrize("case", GOLDEN["high_pass_cases"])
def test_golden_high_pass(case):
    close(high_pass(double(case["image"]), case["radius"]), double(case["output"]))


@pytest.mark.parametrize(("height", "width"), [(32, 32), (27, 31)])
def test_high_pass_removes_low_frequencies_only(height, width):
    x = torch.rand(2, 3, height, width, dtype=torch.float64, generator=stream("cpu"))
    close(high_pass(torch.ones_like(x), 8), torch.zeros_like(x))
    close(high_pass(high_pass(x, 8), 8), high_pass(x, 8))
    for frequency in (7, 8):
        wave = (2 * math.pi * frequency * torch.arange(height).double() / height).cos()[:, None].expand_as(x)
        close(high_pass(wave, 8), wave * (frequency == 8))
