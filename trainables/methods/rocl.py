"""RoCL (Kim, Tack and Hwang, "Adversarial Self-Supervised Contrastive Learning", NeurIPS 2020)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor

from trainables.config import MAX_WIDTH, bounded
from trainables.data.splits import Shape
from trainables.method import Batch
from trainables.methods.adversarial import Asymmetric
from trainables.networks.mlp import mlp
from trainables.networks.modes import evaluating

REGULARISER = 1 / 256


class RoCL(Asymmetric):
    """The first view is attacked so as to part it from the second, and its adversary is a third view.

    L = A-InfoNCE(x₁, x₂, adversary) + InfoNCE(x₂, adversary) / 256
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(Asymmetric.Config):
        lr: float = bounded(1.5, 1e-12)
        head: int = bounded(2048, 1, MAX_WIDTH)
        crop: float = bounded(0.08, 0.01, 1)
        train_attack_steps: int = bounded(7, 1)
        train_attack_reach: float = bounded(1.56, 0, 100)

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.head = mlp(self.backbone.features, [config.head], config.latent)

    def views(self, x: Tensor, generator: Generator) -> Batch:
        return {
            "views": self.two_views(x, generator, color_first=True),
            "attack_start": self.train_threat.random_offset(x, generator),
        }

    def embed(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def adversary(self, batch: Batch) -> Tensor:
        x1, x2 = batch["views"]
        with evaluating(self):
            z2 = self.embed(x2).detach()
            return self.attack(
                lambda x: self.symmetric_loss(torch.stack([z2, self.embed(x)])), x1, batch["attack_start"]
            )

    def contrast(self, batch: Batch) -> dict[str, Tensor]:
        (x1, x2), adversary = batch["views"], self.adversary(batch)
        h = self.features(torch.cat([x1, x2, adversary])).unflatten(0, (3, -1))
        terms = self.asymmetric_loss(self.head(h), lambda: (h[0], h[2]))
        # A pass of its own, since batch norm then sees these two views only.
        regulariser = self.symmetric_loss(self.embed(torch.cat([x2, adversary])).unflatten(0, (2, -1)))
        return terms | {"loss": terms["loss"] + REGULARISER * regulariser}
