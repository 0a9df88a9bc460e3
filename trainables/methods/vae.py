"""The variational autoencoder with a Gaussian observation model (Kingma and Welling, 2014)."""

from dataclasses import dataclass
from typing import Any

from torch import Generator, Tensor

from trainables.config import Params, Widths, layer_widths, name_in
from trainables.data.splits import Shape
from trainables.losses.gaussian import Gaussian, kl_to_prior, squared_error
from trainables.method import Batch
from trainables.methods.autoencoder import Autoencoder
from trainables.networks.kinds import NETWORKS
from trainables.randomness import normal


class VAE(Autoencoder):
    """L = |x - g(z)|² / 2σ² + KL(q(z|x) ‖ N(0, I)), with z drawn from q(z|x)."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Autoencoder.Config):
        network: str = name_in(NETWORKS, default="mlp")
        decoder: Widths = Widths("256")
        batch_norm: bool = False
        """Whether the encoder has batch norm."""
        decoder_batch_norm: bool = False

    size_keys = ("latent", "encoder", "decoder")

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        encoder, decoder = NETWORKS[config.network]
        self.encoder = encoder(shape, layer_widths(config.encoder), 2 * config.latent, config.batch_norm)
        self.decoder = decoder(config.latent, layer_widths(config.decoder), shape, config.decoder_batch_norm)

    @classmethod
    def gpu_share(cls, config: Any) -> float:
        return 1.0 if config.network == "resnet" else super().gpu_share(config)

    @classmethod
    def gains_from_compiling(cls, config: Any) -> bool:
        return config.network == "mlp"  # Compiled convolutions are no faster.

    def warm_start_params(self, only_finetunes: bool) -> Params:
        networks = {key: getattr(self.config, key) for key in ("network", "batch_norm", "decoder_batch_norm")}
        return super().warm_start_params(only_finetunes) | networks

    # Both networks answer in their input's dtype, so that losses stay float32 under autocast.
    def posterior(self, y: Tensor) -> Gaussian:
        return Gaussian.from_output(self.encoder(self.pixels.before_encoder(y)).to(y.dtype))

    def decode(self, z: Tensor) -> Tensor:
        return self.pixels.after_decoder(self.decoder(z).to(z.dtype))

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        return self.annealing(generator) | {
            "x": self.pixels.training_batch(self.data, rows, generator),
            "z_noise": normal(generator, len(rows), self.config.latent),
            **self.labels_at(rows),
        }

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        q = self.posterior(batch["x"])
        decoded = self.decode(q.sample(batch["z_noise"]))
        terms = self.bound(squared_error(decoded, batch["x"]).mean(), kl_to_prior(q).mean(), batch["kl_weight"])
        extra = self.extra_terms(batch, q, decoded)
        return terms | extra | {"loss": sum(extra.values(), terms["loss"])}

    def extra_terms(self, batch: Batch, q: Gaussian, decoded: Tensor) -> dict[str, Tensor]:
        """Return the named scalars that a descendant adds to the loss.

        `q` is q(z|x), whose `mean` and `logvar` are `[n, latent]`. `decoded` is the `[n, C, H, W]` decoding of the
        sampled z, to be compared with `batch["x"]`.
        """
        return {}
