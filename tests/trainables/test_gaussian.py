"""The VAE family's loss terms, against published fixtures, closed forms and Monte Carlo."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence

from trainables.losses.gaussian import Gaussian, coupling, kl_to_prior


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
