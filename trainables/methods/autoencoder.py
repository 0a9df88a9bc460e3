"""What the VAE family shares: a prior N(0, I), a diagonal Gaussian encoder, and a Gaussian decoder of variance σ²."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from trainables.config import MAX_WIDTH, Params, Role, Widths, bounded, one_of, with_role
from trainables.data.preprocessing import PREPROCESSING
from trainables.data.splits import Data, Shape
from trainables.errors import BadInput
from trainables.evaluation.drift import drift_scores, pictures
from trainables.evaluation.likelihood import likelihood_by_image, likelihood_scores
from trainables.losses.gaussian import Gaussian, squared_error
from trainables.method import Batch, Method

MOST_LOGITS = 2**33


class Autoencoder(Method, abstract=True):
    """Subclasses give `posterior`, `decode` and `loss`. `y` is an image after preprocessing."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Method.Config):
        sigma2: float = bounded(0.5, 1e-6, 1e6)
        """The variance σ² of each pixel around the decoder's mean; where it is learned, its starting value."""
        learn_sigma2: bool = False
        sigma2_lr: float = bounded(0.01, 1e-12)
        """The rate for ln σ², which Adam moves by about one rate a step."""
        kl_warmup: float = bounded(0.0, 0)
        """Epochs over which the KL's weight in the loss rises from 0 to 1."""
        latent: int = bounded(32, 1, MAX_WIDTH)
        encoder: Widths = Widths("256x256")
        preprocessing: str = with_role(one_of(*PREPROCESSING), Role.SCORING)
        drift_steps: int = with_role(bounded(10, 1), Role.SCORING)
        """Rounds of encoding and decoding after which drift is measured."""

        def idle(self) -> dict[str, str]:
            return super().idle() | ({} if self.learn_sigma2 else {"sigma2_lr": "learn_sigma2"})

    stackable = ("lr", "sigma2_lr", "sigma2", "rho", "train_eps")
    outside_loss = (
        *(parameter.name for parameter in fields(Method.Config) if parameter.name not in ("batch_size", "norm")),
        *("kl_warmup", "drift_steps", "post_epochs"),
    )
    size_keys: ClassVar[tuple[str, ...]] = ("latent", "encoder")
    initial_sigma2: Tensor

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.n_pixels = math.prod(shape)
        self.pixels = PREPROCESSING[config.preprocessing](shape)
        # Continuous hyperparameters are buffers, so that stacked configurations may differ in them.
        self.register_buffer("initial_sigma2", torch.tensor(float(config.sigma2)))
        if config.learn_sigma2:
            self.log_sigma2_change = nn.Parameter(torch.zeros(()))

    @classmethod
    def check(cls, config: Any, data: Data) -> None:
        if config.preprocessing == "logit" and data.train.images.numel() > MOST_LOGITS:
            most = MOST_LOGITS // math.prod(data.shape)
            raise BadInput(f"preprocessing=logit holds the training split in memory; lower train_size to {most}")

    @classmethod
    def gains_from_compiling(cls, config: Any) -> bool:
        return True

    @property
    def sigma2(self) -> Tensor:
        return self.initial_sigma2 * self.log_sigma2_change.exp() if self.config.learn_sigma2 else self.initial_sigma2

    def posterior(self, y: Tensor) -> Gaussian:
        """Map `[n, C, H, W]` preprocessed images to q(z|y), whose mean and log-variance are `[n, latent]`."""
        raise NotImplementedError

    def decode(self, z: Tensor) -> Tensor:
        """Map `[n, latent]` codes to the `[n, C, H, W]` means of preprocessed images."""
        raise NotImplementedError

    def expected_error(self, y: Tensor, q: Gaussian, z_noise: Tensor) -> Tensor:
        """An unbiased estimate of E|y - g(z)|² under q, per image."""
        return squared_error(self.decode(q.sample(z_noise)), y)

    def encode(self, x: Tensor) -> Tensor:
        return self.posterior(self.pixels.from_image(x)).mean

    def prepare(self, data: Data) -> None:
        super().prepare(data)
        self.pixels.fit(data)

    def warm_start_params(self, only_finetunes: bool) -> Params:
        return {key: getattr(self.config, key) for key in (*self.size_keys, "preprocessing", "sigma2", "learn_sigma2")}

    def learning_rate(self, name: str) -> float:
        return self.config.sigma2_lr if name == "log_sigma2_change" else super().learning_rate(name)

    def prunable_phase(self) -> tuple[int, float]:
        phase, epochs = super().prunable_phase()
        if phase == 0:
            epochs = max(epochs, 2 * self.config.kl_warmup)
        return phase, epochs

    def labels_at(self, rows: Tensor) -> Batch:
        # No built-in autoencoder reads labels, and a compiled or stacked step would pay for each input.
        return {} if self.is_traceable() else super().labels_at(rows)

    def annealing(self, generator: Generator) -> Batch:
        """Return a batch's `kl_weight`, a scalar that rises from 0 to 1 during `kl_warmup`."""
        weight = min(1.0, self.epoch / self.config.kl_warmup) if self.config.kl_warmup else 1.0
        return {"kl_weight": torch.full((), weight, device=generator.device)}

    def bound(self, error: Tensor, kl: Tensor, kl_weight: Tensor) -> dict[str, Tensor]:
        """The loss and the ELBO, from the mean squared error and the mean KL. The loss drops the ELBO's constant."""
        sigma2 = self.sigma2
        misfit = error / (2 * sigma2)
        terms = {"loss": misfit + kl_weight * kl}
        if self.config.learn_sigma2:
            terms = {"loss": terms["loss"] + self.n_pixels / 2 * self.log_sigma2_change, "sigma2": sigma2}
        with torch.no_grad():
            elbo = self.pixels.mean_shift - misfit - kl - self.n_pixels / 2 * torch.log(2 * math.pi * sigma2)
        return terms | {"elbo": elbo}

    def measure(self, splits: Sequence[str], probe: Callable[[Tensor], Tensor], seed: int) -> dict[str, float]:
        return likelihood_scores(self, splits, seed) | drift_scores(self, splits, probe)

    def measure_by_image(self, split: str, seed: int) -> dict[str, Tensor]:
        return likelihood_by_image(self, split, seed)

    def pictures(self, seed: int) -> dict[str, Tensor]:
        return pictures(self, seed)
