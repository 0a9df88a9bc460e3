"""The terms of the VAE family's losses. Each sums over pixels or latents and returns one value per image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Gaussian(NamedTuple):
    """A diagonal Gaussian over latents: two `[n, k]` tensors."""

    mean: Tensor
    logvar: Tensor

    @classmethod
    def from_output(cls, output: Tensor) -> "Gaussian":
        """Split an encoder's `[n, 2k]` output into the mean and a clamped log-variance."""
        mean, logvar = output.chunk(2, dim=-1)
        return cls(mean, logvar.clamp(-20, 10))

    def sample(self, noise: Tensor) -> Tensor:
        """Turn `[n, k]` standard normal noise into one sample for each image."""
        return self.mean + (self.logvar / 2).exp() * noise


def squared_error(decoded: Tensor, x: Tensor) -> Tensor:
    return (decoded - x).square().flatten(1).sum(-1)


def kl_per_latent(q: Gaussian) -> Tensor:
    return (q.mean.square() + q.logvar.exp() - 1 - q.logvar) / 2


def kl_to_prior(q: Gaussian) -> Tensor:
    """Return KL(q ‖ N(0, I)) for each image, `[n]`."""
    return kl_per_latent(q).sum(-1)


def coupling(q: Gaussian, q_next: Gaussian, rho: Tensor) -> Tensor:
    """The AVAE's term A = E[ln q(z') - ln p(z'|z)], with p(z'|z) = N(ρz, (1 - ρ²) I) and z, z' independent.

    Pass `rho` in float64: 1 - ρ² loses digits near 1.
    """
    c = ((1 - rho) * (1 + rho)).to(q.mean.dtype)
    rho = rho.to(q.mean.dtype)
    gap = q_next.logvar.exp() + rho**2 * q.logvar.exp() + (q_next.mean - rho * q.mean).square()
    return (gap / c - q_next.logvar + (c.log() - 1)).sum(-1) / 2


def coupling_to_point(z: Tensor, q_next: Gaussian, rho: Tensor) -> Tensor:
    """Return `coupling` for a first latent `z`, `[n, k]`, that is known exactly."""
    return coupling(Gaussian(z, torch.full_like(z, -math.inf)), q_next, rho)


def smoothness(q: Gaussian, q_next: Gaussian, rho: Tensor) -> Tensor:
    """The Smooth Encoder's term S: `coupling`, with z and z' correlated as well as their marginals allow."""
    gamma = (rho / ((1 - rho) * (1 + rho))).to(q.mean.dtype)
    return coupling(q, q_next, rho) - correlation_gain(q, q_next, gamma)


def correlation_gain(q: Gaussian, q_next: Gaussian, gamma: Tensor) -> Tensor:
    """B = max over the covariance ψ of γψ + ½ ln(1 - ψ²/vv'), which is reached at ψ = 2γvv' / (1 + u)."""
    u = (1 + 4 * gamma**2 * (q.logvar + q_next.logvar).exp()).sqrt()
    return (u - 1 - ((1 + u) / 2).log()).sum(-1) / 2
