"""The terms of the VAE family's losses. Each sums over pixels or latents and returns one value per image."""

from typing import NamedTuple

from torch import Tensor


class Gaussian(NamedTuple):
    """A diagonal Gaussian over latents: two `[n, k]` tensors."""

    mean: Tensor
    logvar: Tensor

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + (self.logvar / 2).exp() * noise


def squared_error(decoded: Tensor, x: Tensor) -> Tensor:
    return (decoded - x).square().flatten(1).sum(-1)


def kl_to_prior(q: Gaussian) -> Tensor:
    """KL(q ‖ N(0, I))."""
    return (q.mean.square() + q.logvar.exp() - 1 - q.logvar).sum(-1) / 2


def coupling(q: Gaussian, q_next: Gaussian, rho: Tensor) -> Tensor:
    """The AVAE's term A = E[ln q(z') - ln p(z'|z)], with p(z'|z) = N(ρz, (1 - ρ²) I) and z, z' independent.

    Pass `rho` in float64: 1 - ρ² loses digits near 1.
    """
    c = ((1 - rho) * (1 + rho)).to(q.mean.dtype)
    rho = rho.to(q.mean.dtype)
    gap = q_next.logvar.exp() + rho**2 * q.logvar.exp() + (q_next.mean - rho * q.mean).square()
    return (gap / c - q_next.logvar + (c.log() - 1)).sum(-1) / 2
