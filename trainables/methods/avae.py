"""The autoencoding variational autoencoder (Cemgil, Ghaisas, Dvijotham, Gowal and Kohli, NeurIPS 2020)."""

from dataclasses import dataclass

from torch import Generator, Tensor

from trainables.losses.gaussian import Gaussian, coupling
from trainables.method import Batch
from trainables.methods.coupled import CoupledVAE
from trainables.randomness import normal


class AVAE(CoupledVAE):
    """A VAE whose encoder must agree with itself on what the decoder generates.

    L = L_VAE + A(q(z|x), q(z'|x̃)), where x̃ is the decoding of the sampled z.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(CoupledVAE.Config):
        decoder_noise: bool = False
        """Make x̃ a true sample of p(x|z) and not its mean."""

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        batch = super().batch(rows, generator)
        if self.config.decoder_noise:
            batch["x_noise"] = normal(generator, *batch["x"].shape)
        return batch

    def extra_terms(self, batch: Batch, q: Gaussian, decoded: Tensor) -> dict[str, Tensor]:
        generated = decoded + self.sigma2.sqrt() * batch["x_noise"] if self.config.decoder_noise else decoded
        disagreement = coupling(q, self.second_posterior(generated), self.rho).mean()
        return super().extra_terms(batch, q, decoded) | {"coupling": disagreement}
