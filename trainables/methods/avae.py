"""The autoencoding variational autoencoder (Cemgil, Ghaisas, Dvijotham, Gowal and Kohli, NeurIPS 2020)."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from trainables.config import bounded
from trainables.data.splits import Shape
from trainables.losses.gaussian import coupling
from trainables.method import Batch
from trainables.methods.vae import VAE
from trainables.networks.modes import frozen_statistics
from trainables.randomness import normal


class AVAE(VAE):
    """A VAE whose encoder must agree with itself on what the decoder generates.

    L = L_VAE + A(q(z|x), q(z'|x̃)), where x̃ is the decoding of the sampled z and passes no gradient.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(VAE.Config):
        rho: float = bounded(0.95, 0, 0.999)
        """The correlation ρ between z and z'. At 0 the extra term is a KL, not zero, so that is no plain VAE."""
        decoder_noise: bool = False
        """Make x̃ a true sample of p(x|z) and not its mean."""

    rho: Tensor

    def __init__(self, config: Config, shape: Shape) -> None:
        super().__init__(config, shape)
        self.register_buffer("rho", torch.tensor(config.rho, dtype=torch.float64))

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        batch = super().batch(rows, generator)
        if self.config.decoder_noise:
            batch["x_noise"] = normal(generator, *batch["x"].shape)
        return batch

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        trip = self.round_trip(batch["x"], batch["z_noise"])
        generated = trip.decoded.detach()
        if self.config.decoder_noise:
            generated = generated + self.sigma2.sqrt() * batch["x_noise"]
        with frozen_statistics(self.encoder):
            disagreement = coupling(trip.q, self.posterior(generated), self.rho).mean()
        return {"loss": trip.loss.mean() + disagreement, "elbo": trip.elbo.mean(), "coupling": disagreement}
