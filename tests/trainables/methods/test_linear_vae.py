"""The linear VAE against probabilistic PCA. The fixture has covariance diag(9, 4, 2, 1, 0.5, 0.25) and 3 latents."""

import math

import pytest
import torch
from scipy.optimize import minimize_scalar
from torch.distributions import MultivariateNormal

from study.analysis.theory import predicted_collapse
from trainables.data.splits import Data, Split
from trainables.errors import BadInput
from trainables.evaluation.likelihood import likelihood_scores
from trainables.losses import ppca
from trainables.losses.gaussian import kl_to_prior
from trainables.methods import LinearVAE
from trainables.randomness import normal, stream
from trainables.training.loop import Loop

VARIANCES = torch.tensor([9, 4, 2, 1, 0.5, 0.25], dtype=torch.float64)
BEST = -9.843470
ONE = torch.tensor(1.0)


def make_data(mean=0.0, n=60):
    """Points with exactly that covariance, as float "pixels"."""
    points = normal(stream("cpu"), n, 6).double()
    points = torch.linalg.qr(points - points.mean(0)).Q * (n * VARIANCES).sqrt() + mean
    split = Split(255 * points.view(n, 1, 2, 3), {"class": torch.arange(n) % 2})
    return Data("fixture", split, split, split, {"class": 2})


DATA = make_data()
X = DATA.train.images.flatten(1) / 255


def log_likelihood(w, sigma2, x=X):
    return MultivariateNormal(x.mean(0), w @ w.T + sigma2 * torch.eye(6)).log_prob(x).mean().item()


def build(seed=0, data=DATA, **params):
    """At random parameters of ordinary size."""
    model = LinearVAE.create({"latent": 3} | params, data.shape, seed)
    model.prepare(data)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(0.5 * normal(stream("cpu", seed, name), *parameter.shape))
    return model


def decoder_matrix(model):
    with torch.no_grad():
        return (model.decode(torch.eye(3)) - model.decode(torch.zeros(1, 3))).flatten(1).T.double()


@torch.no_grad()
def set_decoder_and_its_best_encoder(model, w):
    """Returns M = WᵀW + σ²I."""
    m, axes = w.T @ w + model.sigma2 * torch.eye(3), model.axes.double()
    model.a.copy_(axes.T @ w / model.scale[:, None])
    model.b.copy_(m.inverse() @ w.T @ axes * model.scale)
    model.log_d.copy_((model.sigma2 / m.diagonal()).log())
    return m


def elbo(model, rows=None, seed=0):
    rows = torch.arange(60) if rows is None else rows
    return model.loss(model.batch(rows, stream("cpu", seed)))["elbo"].item()


def train(method=LinearVAE, **params):
    """The model, its scores, and its columns' squared norms and variances d, longest column first."""
    model = method.create({"latent": 3, "epochs": 1500, "lr": 0.03} | params, DATA.shape, 0)
    loop = Loop(model, DATA, 0, "fp32")
    while loop.steps < loop.total_steps:
        loop.step()
    with torch.no_grad():
        scores = model.measure(["val"], lambda features: features, seed=0)
    norms, order = decoder_matrix(model).square().sum(0).sort(descending=True)
    return model, scores, norms.tolist(), model.log_d.exp()[order].tolist()


def best_decoder(sigma2):
    return torch.eye(6, 3, dtype=torch.float64) * (VARIANCES[:3] - sigma2).clamp(min=0).sqrt()


def test_three_formulas_agree_on_the_best_likelihood():
    sigma2 = ppca.best_sigma2(VARIANCES, 3)
    w = best_decoder(sigma2)
    c = w @ w.T + sigma2 * torch.eye(6)
    by_matrices = -(6 * math.log(2 * math.pi) + c.logdet() + (c.inverse() @ VARIANCES.diag()).trace()).item() / 2
    assert sigma2 == pytest.approx(0.583333, abs=1e-6)
    assert [ppca.best_log_likelihood(VARIANCES, 3, sigma2), by_matrices, log_likelihood(w, sigma2)] == pytest.approx(
        [BEST] * 3, abs=1e-6
    )


def test_the_analytic_elbo_is_the_mean_of_the_sampled_one_off_the_origin():
    data = make_data(mean=torch.arange(6.0))
    analytic, sampled = build(data=data, sigma2=2.0), build(data=data, sigma2=2.0, sampled_elbo=True)
    draws = torch.tensor([elbo(sampled, torch.arange(60).repeat(100), seed) for seed in range(40)])
    assert elbo(analytic) == pytest.approx(draws.mean().item(), abs=4 * draws.std().item() / 40**0.5)
    assert draws.std() < 0.2
    with torch.no_grad():
        assert likelihood_scores(analytic, [], 0)["train/elbo"] == pytest.approx(elbo(analytic), abs=1e-4)


@pytest.mark.parametrize("encoder", ["none", "8", "8x8x8"])
@pytest.mark.parametrize("seed", range(5))
def test_the_elbo_is_below_the_likelihood_which_is_below_the_optimum(encoder, seed):
    model = build(seed, encoder=encoder, sigma2=0.3 + seed)
    assert elbo(model) <= log_likelihood(decoder_matrix(model), 0.3 + seed) <= BEST


def test_a_trained_deep_encoder_nears_the_optimum_and_never_passes_it():
    model = LinearVAE.create({"latent": 3, "epochs": 1500, "encoder": "32", "learn_sigma2": True}, DATA.shape, 0)
    loop = Loop(model, DATA, 0, "fp32")
    curve = [loop.step()["train/elbo"] for _ in range(1500)]
    assert BEST - 0.1 < max(curve) <= BEST + 1e-4


def test_the_best_encoder_has_no_gradient_and_leaves_the_known_gap():
    model, w = build(sigma2=0.7), normal(stream("cpu", "w"), 6, 3).double()
    m = set_decoder_and_its_best_encoder(model, w)
    model.loss({"kl_weight": ONE})["loss"].backward()
    assert max(model.b.grad.abs().max(), model.log_d.grad.abs().max()) < 1e-4 < model.a.grad.abs().max()
    gap = (m.diagonal().log().sum() - m.logdet()).item() / 2
    assert log_likelihood(w, 0.7) - elbo(model) == pytest.approx(gap, abs=1e-4)
    assert gap > 0.01


def test_only_the_elbo_notices_a_rotation():
    model, w = build(sigma2=7 / 12), best_decoder(7 / 12)
    turned = torch.linalg.qr(normal(stream("cpu"), 3, 3).double()).Q
    swapped = torch.tensor([[0, -1, 0], [0, 0, 1], [1, 0, 0]], dtype=torch.float64)
    set_decoder_and_its_best_encoder(model, w @ swapped)
    assert elbo(model) == pytest.approx(BEST, abs=1e-4)
    set_decoder_and_its_best_encoder(model, w @ turned)
    assert log_likelihood(w @ turned, 7 / 12) == pytest.approx(BEST, abs=1e-6)
    assert elbo(model) < BEST - 0.01


def test_training_with_a_learned_sigma2_finds_the_principal_axes():
    model, scores, norms, _ = train(learn_sigma2=True, sigma2=1.0)
    assert [scores["train/elbo"], scores["train/exact_elbo"]] == pytest.approx([BEST, BEST], abs=1e-4)
    assert norms == pytest.approx([8.4167, 3.4167, 1.4167], abs=2e-3)
    assert sorted(decoder_matrix(model).square().amax(0).tolist(), reverse=True) == pytest.approx(norms, abs=2e-3)
    assert scores["train/kl"] == pytest.approx(2.946828, abs=1e-3)
    assert [scores["train/sigma2"], scores["train/tuned_sigma2"]] == pytest.approx([7 / 12] * 2, abs=1e-3)


@pytest.mark.parametrize(
    ("sigma2", "best", "norms", "d", "kl", "collapsed"),
    [(3.0, -11.127615, [6, 1, 0], [1 / 3, 3 / 4, 1], math.log(2), 1), (10.0, -13.258886, [0] * 3, [1] * 3, 0, 3)],
)
def test_a_fixed_sigma2_collapses_the_latents_below_it(sigma2, best, norms, d, kl, collapsed):
    _, scores, found_norms, found_d = train(sigma2=sigma2)
    assert [scores["train/elbo"], scores["train/exact_elbo"]] == pytest.approx([best, best], abs=1e-4)
    assert [*found_norms, *found_d, scores["train/kl"]] == pytest.approx([*norms, *d, kl], abs=2e-3)
    predicted = predicted_collapse(VARIANCES.tolist(), {"latent": 3, "sigma2": sigma2, "learn_sigma2": False})
    assert [scores["train/collapse_percent"], predicted] == pytest.approx([100 * collapsed / 3] * 2)
    assert scores["train/active_latents"] == 3 - collapsed


def test_weighting_the_kl_is_the_same_as_raising_sigma2():
    class Weighted(LinearVAE):
        def annealing(self, generator):
            return {"kl_weight": 3 * ONE}

    _, _, norms, d = train(Weighted, sigma2=1.0)
    assert [*norms, *d] == pytest.approx([6, 1, 0, 1 / 3, 3 / 4, 1], abs=2e-3)


@torch.no_grad()
def test_the_tuned_elbo_is_the_maximum_over_sigma2():
    model = build(sigma2=1.0)
    scores = likelihood_scores(model, [], 0)

    def negative_elbo(sigma2):
        model.initial_sigma2.fill_(sigma2)
        return -elbo(model)

    best = minimize_scalar(negative_elbo, bounds=(0.1, 100))
    assert scores["train/tuned_elbo"] == pytest.approx(-best.fun, abs=1e-4)
    assert scores["train/tuned_sigma2"] == pytest.approx(best.x, rel=0.01)
    assert scores["train/tuned_elbo"] > scores["train/elbo"]


@torch.no_grad()
def test_a_round_trip_shrinks_each_latent_by_a_known_factor_and_a_sampled_one_keeps_the_prior():
    model, generator = build(sigma2=1.5), stream("cpu")
    set_decoder_and_its_best_encoder(model, best_decoder(1.5))
    z, shrink = normal(generator, 200_000, 3), (1 - 1.5 / VARIANCES[:3]).float()
    torch.testing.assert_close(model.posterior(model.decode(z)).mean, z * shrink)
    q = model.posterior(model.decode(z) + 1.5**0.5 * normal(generator, 200_000, 1, 2, 3))
    torch.testing.assert_close(q.sample(normal(generator, 200_000, 3)).T.cov(), torch.eye(3), atol=0.015, rtol=0)
    assert kl_to_prior(q).mean().item() == pytest.approx((VARIANCES[:3] / 1.5).log().sum().item() / 2, abs=0.01)

    first, scores = model.encode(X.float()), model.measure(["val"], lambda features: features[:, :2], 0)
    last = first * shrink**10
    assert scores["val/drift"] == pytest.approx(
        ((last - first).norm(dim=1).sum() / first.norm(dim=1).sum()).item(), rel=1e-4
    )
    moved = model.decode(first * shrink**9).clamp(0, 1) - model.decode(first).clamp(0, 1)
    assert scores["val/drift_sse"] == pytest.approx(moved.square().sum().item() / 60, rel=1e-3)
    assert scores["val/drift_accuracy"] == (last[:, :2].argmax(1) == DATA.val.labels["class"]).double().mean()


def test_an_analytic_step_reads_no_images():
    loop = Loop(LinearVAE.create({"latent": 3}, DATA.shape, 0), DATA, 0, "fp32")
    loop.method.data = None
    assert loop.step()["train/elbo"] < BEST
    assert not hasattr(loop.method, "training_coordinates")


def test_latents_that_span_the_data_are_refused_when_sigma2_is_learned():
    LinearVAE.check(LinearVAE.Config(latent=5, learn_sigma2=True), DATA)
    LinearVAE.check(LinearVAE.Config(latent=6), DATA)
    with pytest.raises(BadInput, match=r"rank 6.* nearest valid value is 5"):
        LinearVAE.check(LinearVAE.Config(latent=6, learn_sigma2=True), DATA)
