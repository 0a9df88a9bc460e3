"""ACL (Jiang, Chen, Chen and Wang, "Robust Pre-Training by Adversarial Contrastive Learning", NeurIPS 2020)."""

from dataclasses import dataclass
from typing import Any

from torch import Generator, Tensor

from trainables.config import MAX_WIDTH, bounded
from trainables.data.splits import Shape
from trainables.losses import a_infonce
from trainables.method import Batch
from trainables.methods.adversarial import Adversarial
from trainables.methods.contrastive import ADVERSARIAL, CLEAN
from trainables.networks.backbones import NormedHead
from trainables.networks.modes import evaluating


class ACL(Adversarial):
    """Two streams of SimCLR that share their weights but not their batch norm.

    L = ½ InfoNCE(x₁, x₂) + ½ InfoNCE(adversary₁, adversary₂), with both views attacked at once.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(Adversarial.Config):
        latent: int = bounded(512, 1, MAX_WIDTH)

    norm_sets = 2

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.head = NormedHead([self.backbone.features, config.head, config.head, config.latent], self.norm_sets)

    @property
    def adversarial_weight(self) -> float:
        return 0.5

    def views(self, x: Tensor, generator: Generator) -> Batch:
        views = self.two_views(x, generator)
        return {"views": views, "attack_start": self.train_threat.random_offset(views, generator)}

    def stream_loss(self, views: Tensor, norm: int) -> Tensor:
        embeddings = self.head(self.features(views.flatten(0, 1), norm), norm).unflatten(0, (2, -1))
        return a_infonce(embeddings, temperature=self.config.temperature).loss

    def adversary(self, batch: Batch) -> Tensor:
        with evaluating(self):
            return self.attack(lambda x: self.stream_loss(x, ADVERSARIAL), batch["views"], batch["attack_start"])

    def contrast(self, batch: Batch) -> dict[str, Tensor]:
        clean, adversarial = (
            self.stream_loss(batch["views"], CLEAN),
            self.stream_loss(self.adversary(batch), ADVERSARIAL),
        )
        return {"loss": clean.lerp(adversarial, self.adversarial_weight)}
