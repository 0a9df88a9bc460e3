"""The VAE family's loss terms, against published fixtures, closed forms and Monte Carlo."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import MultivariateNormal, Normal, kl_divergence

from trainables.losses.gaussian import Gaussian, correlation_gain, coupling, kl_to_prior, smoothness


def exact(value):
    return torch.tensor(value, dtype=torch.float64)


def gaussian(mean, variance):
    return Gaussian(exact(mean), exact(variance).log())


def normal(q):
    return Normal(q.mean, (q.logvar / 2).exp())


Q, Q_NEXT, RHO = gaussian([0.5, -1], [0.2, 0.6]), gaussian([0.3, -0.7], [0.1, 0.4]), exact(0.95)
C = 1 - 0.95**2

pairs = st.lists(st.floats(-3, 3), min_size=2, max_size=2).map(exact)
gaussians = st.builds(Gaussian, pairs, pairs)


def test_fixture_values():
    assert kl_to_prior(Q).item() == pytest.approx(1.0851, abs=5e-5)
    assert coupling(Q, Q_NEXT, RHO).item() == pytest.approx(5.0258, abs=5e-5)


def test_coupling_is_the_monte_carlo_mean_over_independent_latents():
    noise = torch.randn(2, 1_000_000, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    z, z_next = Q.sample(noise[0]), Q_NEXT.sample(noise[1])
    estimate = (normal(Q_NEXT).log_prob(z_next) - Normal(RHO * z, math.sqrt(C)).log_prob(z_next)).sum(1).mean()
    assert coupling(Q, Q_NEXT, RHO).item() == pytest.approx(estimate.item(), abs=0.03)
    assert z.var(0).tolist() == pytest.approx([0.2, 0.6], rel=0.01)


def test_without_correlation_the_coupling_is_a_kl_and_not_zero():
    assert coupling(Q, Q_NEXT, exact(0.0)).item() == pytest.approx(1.1494, abs=5e-5)
    assert kl_to_prior(Q_NEXT).item() == pytest.approx(1.1494, abs=5e-5)


@given(gaussians)
def test_coupling_is_least_at_the_conditional_prior(other):
    best = Gaussian(RHO * Q.mean, exact([C, C]).log())
    assert coupling(Q, best, RHO).item() == pytest.approx(3.7026, abs=5e-5)
    assert coupling(Q, other, RHO) >= coupling(Q, best, RHO) - 1e-12


def test_coupling_gradient_in_the_first_mean():
    gradient = torch.func.grad(lambda mean: coupling(Q._replace(mean=mean), Q_NEXT, RHO))(Q.mean)
    torch.testing.assert_close(gradient, -RHO * (Q_NEXT.mean - RHO * Q.mean) / C)


@given(gaussians)
def test_kl_agrees_with_torch(q):
    torch.testing.assert_close(kl_to_prior(q), kl_divergence(normal(q), Normal(0.0, 1.0)).sum())


def test_float32_keeps_its_digits_near_full_correlation():
    q, q_next = (Gaussian(*(part.float() for part in g)) for g in (Q, Q_NEXT))
    single = coupling(q, q_next, exact(0.999))
    assert single.dtype == torch.float32
    assert single.item() == pytest.approx(coupling(Q, Q_NEXT, exact(0.999)).item(), rel=1e-6)


def best_covariance(q, q_next, gamma):
    """ψ, as B's slope in γ: B is a maximum over ψ of γψ plus a term without γ."""
    return torch.func.grad(lambda gammas: correlation_gain(q, q_next, gammas))(exact([gamma, gamma]))


def gamma_form(q, q_next, gamma):
    spread = ((q.mean - q_next.mean).square() + q.logvar.exp() + q_next.logvar.exp()).sum()
    return kl_to_prior(q_next) + gamma / 2 * spread - correlation_gain(q, q_next, exact(gamma))


def joint_kl(psi):
    """Summed over latents, from the pair's 2×2 Gaussians to the correlated prior."""
    rows = [torch.stack(row, 1) for row in ((Q.logvar.exp(), psi), (psi, Q_NEXT.logvar.exp()))]
    joint = MultivariateNormal(torch.stack([Q.mean, Q_NEXT.mean], 1), torch.stack(rows, 1))
    return kl_divergence(joint, MultivariateNormal(exact([0, 0]), exact([[1, 0.95], [0.95, 1]]))).sum()


def test_smoothness_fixture_values():
    assert smoothness(Q, Q_NEXT, RHO).item() == pytest.approx(0.9322, abs=5e-5)
    assert best_covariance(Q, Q_NEXT, 0.95 / C).tolist() == pytest.approx([0.0991, 0.4413], abs=5e-5)
    assert gamma_form(Q, Q_NEXT, 5.0).item() == pytest.approx(3.0637, abs=5e-5)


def test_without_correlation_both_forms_of_smoothness_are_a_kl():
    assert smoothness(Q, Q_NEXT, exact(0.0)).item() == pytest.approx(1.1494, abs=5e-5)
    assert gamma_form(Q, Q_NEXT, 0.0).item() == pytest.approx(1.1494, abs=5e-5)


def test_smoothness_is_the_least_joint_kl_over_covariances():
    least = kl_to_prior(Q) + smoothness(Q, Q_NEXT, RHO)
    torch.testing.assert_close(joint_kl(best_covariance(Q, Q_NEXT, 0.95 / C)), least)
    limit = ((Q.logvar + Q_NEXT.logvar) / 2).exp()
    assert all(joint_kl(share * limit) >= least for share in torch.linspace(-0.99, 0.99, 199))


@given(gaussians, gaussians, st.floats(0, 0.999).map(exact))
def test_smoothness_lies_between_zero_and_the_coupling_and_is_symmetric(q, other, rho):
    assert -1e-9 <= smoothness(q, other, rho) <= coupling(q, other, rho) + 1e-9
    torch.testing.assert_close(
        kl_to_prior(q) + smoothness(q, other, rho), kl_to_prior(other) + smoothness(other, q, rho)
    )


def test_two_priors_are_perfectly_smooth():
    prior = gaussian([0, 0], [1, 1])
    assert smoothness(prior, prior, RHO).item() == pytest.approx(0, abs=1e-12)
    assert best_covariance(prior, prior, 0.95 / C).tolist() == pytest.approx([0.95, 0.95])


def test_near_full_correlation_smoothness_becomes_the_wasserstein_distance():
    rho = exact(1 - 1e-7)
    wasserstein = (Q.mean - Q_NEXT.mean).square().sum() + (normal(Q).stddev - normal(Q_NEXT).stddev).square().sum()
    assert wasserstein.item() == pytest.approx(0.1674, abs=5e-5)
    assert (2 * (1 - rho**2) * smoothness(Q, Q_NEXT, rho)).item() == pytest.approx(0.1674, abs=5e-5)
    assert (2 * (1 - rho**2) * coupling(Q, Q_NEXT, rho)).item() == pytest.approx(1.4300, abs=5e-5)
