"""The variational autoencoder with a Gaussian observation model (Kingma and Welling, 2014)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from trainables.config import MAX_WIDTH, Widths, bounded
from trainables.data.splits import Shape
from trainables.losses.gaussian import Gaussian, kl_to_prior, squared_error
from trainables.method import Batch, Method
from trainables.networks.mlp import MLPDecoder, MLPEncoder
from trainables.randomness import normal


class RoundTrip(NamedTuple):
    """One pass from x to a sampled z and back. `loss` and `elbo` are per image."""

    q: Gaussian
    decoded: Tensor
    loss: Tensor
    elbo: Tensor


class VAE(Method):
    """L = |x - g(z)|² / 2σ² + KL(q(z|x) ‖ N(0, I)), with z drawn from q(z|x)."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Method.Config):
        sigma2: float = bounded(0.5, 1e-6, 1e6)
        """The fixed variance σ² of each pixel around the decoder's mean."""
        latent: int = bounded(32, 1, MAX_WIDTH)
        encoder: Widths = Widths("256x256")
        decoder: Widths = Widths("256")
        batch_norm: bool = False
        """After each of the encoder's hidden layers."""

    sigma2: Tensor

    def __init__(self, config: Config, shape: Shape) -> None:
        super().__init__(config, shape)
        self.encoder = MLPEncoder(shape, config.encoder, 2 * config.latent, config.batch_norm)
        self.decoder = MLPDecoder(config.latent, config.decoder, shape)
        # Continuous hyperparameters are buffers, so that stacked configurations may differ in them.
        self.register_buffer("sigma2", torch.tensor(float(config.sigma2)))

    def posterior(self, x: Tensor) -> Gaussian:
        mean, logvar = self.encoder(x).chunk(2, dim=-1)
        return Gaussian(mean, logvar.clamp(-20, 10))

    def encode(self, x: Tensor) -> Tensor:
        return self.posterior(x).mean

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        return super().batch(rows, generator) | {"z_noise": normal(generator, len(rows), self.config.latent)}

    def round_trip(self, x: Tensor, z_noise: Tensor) -> RoundTrip:
        q = self.posterior(x)
        decoded = self.decoder(q.sample(z_noise))
        loss = squared_error(decoded, x) / (2 * self.sigma2) + kl_to_prior(q)
        elbo = -loss - math.prod(self.shape) / 2 * torch.log(2 * math.pi * self.sigma2)
        return RoundTrip(q, decoded, loss, elbo)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        trip = self.round_trip(batch["x"], batch["z_noise"])
        return {"loss": trip.loss.mean(), "elbo": trip.elbo.mean()}

    def measure(self, x: Tensor, generator: Generator) -> dict[str, Tensor]:
        trip = self.round_trip(x, normal(generator, len(x), self.config.latent))
        sse = squared_error(self.decoder(trip.q.mean), x)
        return {"elbo": trip.elbo, "sse": sse, "mse": sse / math.prod(self.shape)}
