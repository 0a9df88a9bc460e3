"""DeACL (Zhang, Zhang, Zhang, Niu, Feng, Yoo and Kweon, ECCV 2022)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from trainables.config import bounded, name_in
from trainables.data.augment import weak_view
from trainables.method import Batch
from trainables.methods.distillation import Distillation
from trainables.optimizers import OPTIMIZERS


class DeACL(Distillation):
    """L = -cos(f(x), f₀(x)) - k cos(f(x'), f(x)), where x' is the neighbour of x that PGD turns furthest from f₀(x)."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Distillation.Config):
        optimizer: str = name_in(OPTIMIZERS, default="sgd")
        lr: float = bounded(0.5, 1e-12)
        lr_warmup: float = bounded(0.1, 0, 0.5)
        weight_decay: float = bounded(5e-4, 0, 1)
        epochs: int = bounded(100, 1)
        batch_size: int = bounded(256, 2)
        adversarial_weight: float = bounded(2.0, 0)
        """The paper's k."""

    def views(self, x: Tensor, generator: Generator) -> Batch:
        return super().views(weak_view(x, generator, flip=self.flips), generator)

    def distance(self, features: Tensor, target: Tensor) -> Tensor:
        return -F.cosine_similarity(features, target)

    def distil(self, x: Tensor, adversary: Tensor, target: Tensor) -> dict[str, Tensor]:
        clean, attacked = self.encode(torch.cat([x, adversary])).chunk(2)  # one pass, which batch norm sees whole
        losses = self.distance(clean, target) + self.config.adversarial_weight * self.distance(attacked, clean)
        return {"loss": losses.mean()}
