"""The prior that the AVAE and the Smooth Encoder share."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from trainables.config import bounded
from trainables.data.splits import Shape
from trainables.losses.gaussian import Gaussian
from trainables.methods.vae import VAE
from trainables.networks.modes import frozen_statistics


class CoupledVAE(VAE, abstract=True):
    """A second image's latent z' is tied to z by p(z'|z) = N(ρz, (1 - ρ²) I), which keeps both marginals N(0, I)."""

    @dataclass(frozen=True, kw_only=True)
    class Config(VAE.Config):
        rho: float = bounded(0.95, 0, 0.999)
        """At 0 the extra term is a KL, not zero, so that is no plain VAE."""

    not_warm_started = (*VAE.not_warm_started, "rho")
    rho: Tensor

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.register_buffer("rho", torch.tensor(config.rho, dtype=torch.float64))

    def second_posterior(self, y: Tensor) -> Gaussian:
        """Encode a made-up image, which passes no gradient and leaves batch norm's running statistics alone."""
        with frozen_statistics(self.encoder):
            return self.posterior(y.detach())
