"""Self-supervised post-training of a VAE (Cemgil et al., NeurIPS 2020)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor

from trainables.config import bounded
from trainables.losses.gaussian import coupling, coupling_to_point
from trainables.method import Batch
from trainables.methods.avae import AVAE
from trainables.methods.coupled import CoupledVAE
from trainables.networks.modes import evaluating
from trainables.phase import Phase
from trainables.randomness import normal


class AVAESS(CoupledVAE):
    """First a plain VAE. Then, with the decoder frozen and no data, the encoder trains on a chain from the prior:

        z₀ ~ N(0, I) → x₁ → z ~ q(z|x₁) → x₂        L = A(z₀, q(z|x₁)) + A(q(z|x₁), q(z'|x₂))

    The first term anchors the code; the second alone would be least for an encoder that ignores its input.
    A VAE's checkpoint, given as `init`, takes the place of the first phase.
    """

    name = "avae_ss"

    @dataclass(frozen=True, kw_only=True)
    class Config(AVAE.Config):
        post_epochs: int = bounded(5, 1)
        """The length of the second phase, in the steps that an epoch over the data would have."""
        decoder_noise: bool = True
        """Make x₁ and x₂ true samples of p(x|z). Without it, post-training gives no robustness."""

    @classmethod
    def length_key(cls, config: Any) -> str:
        return "post_epochs"

    def make_phases(self) -> list[Phase]:
        vae_epochs = self.config.epochs if self.config.init == "none" else 0
        return [Phase(self, vae_epochs), Phase(self, self.config.post_epochs)]

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        if self.phase == 0:
            return super().batch(rows, generator)
        batch = {name: normal(generator, len(rows), self.config.latent) for name in ("z0", "z_noise")}
        if self.config.decoder_noise:
            batch |= {name: normal(generator, len(rows), *self.shape) for name in ("x1_noise", "x2_noise")}
        return batch

    @torch.no_grad()
    def generate(self, z: Tensor, noise: Tensor | None) -> Tensor:
        return self.decode(z) if noise is None else self.decode(z) + self.sigma2.sqrt() * noise

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        if self.phase == 0:
            return super().loss(batch)
        with evaluating(self):  # no real image will update batch norm's statistics, so training uses them as they are
            q = self.posterior(self.generate(batch["z0"], batch.get("x1_noise")))
            q_next = self.posterior(self.generate(q.sample(batch["z_noise"]), batch.get("x2_noise")))
        anchor, chain = coupling_to_point(batch["z0"], q, self.rho).mean(), coupling(q, q_next, self.rho).mean()
        return {"loss": anchor + chain, "anchor": anchor, "coupling": chain}
