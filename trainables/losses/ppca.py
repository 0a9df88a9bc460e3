"""Probabilistic PCA in closed form: what the best linear VAE reaches (Lucas, Tucker, Grosse and Norouzi, 2019).

`variances` are the eigenvalues of the data's covariance, largest first.
"""

import math

import torch
from torch import Tensor


def best_sigma2(variances: Tensor, latents: int) -> float:
    """The maximum-likelihood σ²: the mean variance that the latents leave unexplained."""
    return variances[latents:].mean().item()


def best_log_likelihood(variances: Tensor, latents: int, sigma2: float) -> float:
    """In nats per image. A latent whose variance is at most σ² explains nothing: it has collapsed."""
    modelled = torch.full_like(variances, sigma2)
    modelled[:latents] = variances[:latents].clamp(min=sigma2)
    return -((2 * math.pi * modelled).log() + variances / modelled).sum().item() / 2
