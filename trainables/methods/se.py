"""The Smooth Encoder (Cemgil, Ghaisas, Dvijotham and Kohli, ICLR 2020)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor

from trainables.attacks.pgd import pgd
from trainables.config import TrainingAttack
from trainables.data.splits import Shape
from trainables.losses.gaussian import Gaussian, smoothness
from trainables.method import Batch
from trainables.methods.coupled import CoupledVAE
from trainables.networks.modes import evaluating
from trainables.threat_model import ThreatModel, training_threat


class SE(CoupledVAE):
    """A VAE whose encoder must agree with itself on the most troublesome neighbour x' of each image.

    L = L_VAE + S(q(z|x), q(z'|x')), where x' maximises S within the ball of radius `train_eps` around x.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(CoupledVAE.Config, TrainingAttack):
        pass

    not_warm_started = (*CoupledVAE.not_warm_started, "train_eps")
    train_eps: Tensor

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.register_buffer("train_eps", torch.tensor(float(config.train_eps)))

    @property
    def train_threat(self) -> ThreatModel:
        """Its radius is the buffer, so that each trial of a stack has its own."""
        return training_threat(self.config, self.train_eps)

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        batch = super().batch(rows, generator)
        return batch | {"attack_start": self.train_threat.random_offset(batch["x"], generator)}

    def neighbour(self, batch: Batch, q: Gaussian) -> Tensor:
        target = Gaussian(q.mean.detach(), q.logvar.detach())

        def distance(image: Tensor) -> Tensor:
            return smoothness(target, self.posterior(self.pixels.from_image(image)), self.rho)

        image = self.pixels.to_image(batch["x"])
        with evaluating(self.encoder):
            return pgd(distance, image, batch["attack_start"], self.train_threat, self.config.train_attack_steps)

    def extra_terms(self, batch: Batch, q: Gaussian, decoded: Tensor) -> dict[str, Tensor]:
        q_next = self.second_posterior(self.pixels.from_image(self.neighbour(batch, q)))
        return super().extra_terms(batch, q, decoded) | {"smoothness": smoothness(q, q_next, self.rho).mean()}
