"""A VAE with a linear decoder (Lucas, Tucker, Grosse and Norouzi, "Don't Blame the ELBO!", NeurIPS 2019)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor, nn

from trainables.config import LR_SCHEDULES, Widths, bounded, layer_widths, one_of
from trainables.data.spectrum import MAX_PIXELS, principal_axes
from trainables.data.splits import CHUNK, Data, Shape
from trainables.errors import BadInput
from trainables.losses import ppca
from trainables.losses.gaussian import Gaussian, kl_to_prior, squared_error
from trainables.method import Batch
from trainables.methods.autoencoder import Autoencoder
from trainables.networks.mlp import mlp
from trainables.randomness import normal

HIDDEN_RATE = 0.05
"""A non-linear encoder's share of `lr`: its weights are that much smaller than those of A and B."""


class LinearVAE(Autoencoder):
    """x|z ~ N(Wz + μ, σ² I), with μ the data's mean. The linear encoder is q(z|x) = N(V(x - μ), diag(d)).

    All is written in the data's principal axes, where its covariance is diag(λ), and W = √λ A and V = B / √λ are
    trained through A and B. The optimum is the same, but Adam in pixel space stalls tens of nats short of it.
    """

    name = "linear_vae"
    betas = (0.9, 0.99)
    not_warm_started = (*Autoencoder.not_warm_started, "pixels", "mean", "axes", "variances", "scale")

    @dataclass(frozen=True, kw_only=True)
    class Config(Autoencoder.Config):
        lr: float = bounded(0.02, 1e-12)
        lr_schedule: str = one_of(*LR_SCHEDULES, default="cosine")
        encoder: Widths = Widths("none")
        sampled_elbo: bool = False
        """Train on one sample of z for each image, and not on the exact expectation."""

    mean: Tensor
    axes: Tensor
    variances: Tensor
    scale: Tensor

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        n, k = self.n_pixels, config.latent
        self.linear = config.encoder == "none"
        self.from_covariance = self.linear and not config.sampled_elbo
        for name, size in (("mean", [n]), ("axes", [n, n]), ("variances", [n]), ("scale", [n])):
            self.register_buffer(name, torch.zeros(size))
        self.a = nn.Parameter(0.01 * torch.randn(n, k))
        if self.linear:
            self.b = nn.Parameter(0.01 * torch.randn(k, n))
            self.log_d = nn.Parameter(torch.zeros(k))
        else:
            self.encoder = mlp(n, layer_widths(config.encoder), 2 * k)

    @classmethod
    def check(cls, config: Any, data: Data) -> None:
        super().check(config, data)
        if math.prod(data.shape) > MAX_PIXELS:
            raise BadInput(f"{cls.name} takes images of up to {MAX_PIXELS:,} values, and {data.name} has more")
        if config.learn_sigma2:
            variances = principal_axes(data, config.preprocessing).variances
            rank = int((variances > 1e-10 * variances[0]).sum())
            if config.latent >= rank:
                cause = f"latent={config.latent} spans this data (rank {rank}), so a learned sigma2 would fall to 0"
                raise BadInput(f"{cause}; the nearest valid value is {rank - 1}")

    def prepare(self, data: Data) -> None:
        super().prepare(data)
        self.spectrum = principal_axes(data, self.config.preprocessing)
        for name, value in self.spectrum._asdict().items():
            getattr(self, name).copy_(value)
        # √λ, kept off zero for pixels that never vary.
        self.scale.copy_((self.variances + 1e-3 * self.variances.mean()).sqrt())
        if not self.from_covariance:
            parts = (
                self.pixels.observe(data, "train", slice(i, i + CHUNK)).y for i in range(0, len(data.train), CHUNK)
            )
            self.training_coordinates = torch.cat([self.coordinates(y) for y in parts])

    def learning_rate(self, name: str) -> float:
        return super().learning_rate(name) * (HIDDEN_RATE if name.startswith("encoder.") else 1)

    @property
    def w(self) -> Tensor:
        return self.scale[:, None] * self.a

    def coordinates(self, y: Tensor) -> Tensor:
        return (y.flatten(1) - self.mean) @ self.axes

    def posterior(self, y: Tensor) -> Gaussian:
        return self._posterior(self.coordinates(y))

    def decode(self, z: Tensor) -> Tensor:
        return (z @ self.w.T @ self.axes.T + self.mean).unflatten(1, self.shape)

    def expected_error(self, y: Tensor, q: Gaussian, z_noise: Tensor) -> Tensor:
        return self._exact_error(self.coordinates(y), q)

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        batch = self.annealing(generator)
        if not self.from_covariance:
            batch["r"] = self.training_coordinates.index_select(0, rows)
            batch |= self.labels_at(rows)
        if self.config.sampled_elbo:
            batch["z_noise"] = normal(generator, len(rows), self.config.latent)
        return batch

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        if self.from_covariance:
            return self.bound(*self._means_over_the_data(), batch["kl_weight"])
        r = batch["r"]
        q = self._posterior(r)
        if self.config.sampled_elbo:
            error = squared_error(q.sample(batch["z_noise"]) @ self.w.T, r)
        else:
            error = self._exact_error(r, q)
        return self.bound(error.mean(), kl_to_prior(q).mean(), batch["kl_weight"])

    def measure(self, splits: Sequence[str], probe: Callable[[Tensor], Tensor], seed: int) -> dict[str, float]:
        variances, k = self.spectrum.variances, self.config.latent
        sigma2 = ppca.best_sigma2(variances, k) if self.config.learn_sigma2 else self.config.sigma2
        exact = ppca.best_log_likelihood(variances, k, sigma2) + self.pixels.mean_shift.item()
        return super().measure(splits, probe, seed) | {"train/exact_elbo": exact}

    def _posterior(self, r: Tensor) -> Gaussian:
        if self.linear:
            return Gaussian((r / self.scale @ self.b.T).to(r.dtype), self.log_d.expand(len(r), -1))
        return Gaussian.from_output(self.encoder(r / self.variances.mean().sqrt()).to(r.dtype))

    def _exact_error(self, r: Tensor, q: Gaussian) -> Tensor:
        """E|r - Wz|² = |r - Wm|² + Σ vⱼ |wⱼ|², for any encoder."""
        w = self.w
        return squared_error(q.mean @ w.T, r) + (q.logvar.exp() * w.square().sum(0)).sum(-1)

    def _means_over_the_data(self) -> tuple[Tensor, Tensor]:
        """The mean error and KL from the covariance S alone. The error is a difference of large terms: no bf16."""
        with torch.autocast(self.a.device.type, enabled=False):
            w, root = self.w, self.variances.sqrt()
            v_root = self.b * (root / self.scale)  # V √S
            wtw, vsv, d = w.T @ w, v_root @ v_root.T, self.log_d.exp()
            cross = (root[:, None] * w * v_root.T).sum()  # tr(WVS)
            error = self.variances.sum() - 2 * cross + (wtw * vsv).sum() + (d * wtw.diagonal()).sum()
            return error, kl_to_prior(Gaussian(torch.zeros_like(d), self.log_d)) + vsv.diagonal().sum() / 2
