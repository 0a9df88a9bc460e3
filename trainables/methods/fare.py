"""FARE (Schlarmann, Singh, Croce and Hein, "Robust CLIP", ICML 2024)."""

from dataclasses import dataclass

from torch import Tensor

from trainables.config import bounded, name_in, radius
from trainables.methods.distillation import Distillation
from trainables.networks.modes import evaluating
from trainables.optimizers import OPTIMIZERS


class FARE(Distillation):
    """L = |f(x') - f₀(x)|², where f₀ is the teacher and x' is the neighbour of x that PGD finds worst for that."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Distillation.Config):
        optimizer: str = name_in(OPTIMIZERS, default="adamw")
        lr: float = bounded(1e-5, 1e-12)
        lr_warmup: float = bounded(0.07, 0, 0.5)
        weight_decay: float = bounded(1e-4, 0, 1)
        epochs: int = bounded(2, 1)
        batch_size: int = bounded(128, 2)
        train_eps: float = radius(4 / 255)
        train_attack_steps: int = bounded(10, 1)
        train_attack_reach: float = bounded(2.5, 0, 100)

    def distance(self, features: Tensor, target: Tensor) -> Tensor:
        return (features - target).square().sum(1)

    def distil(self, x: Tensor, adversary: Tensor, target: Tensor) -> dict[str, Tensor]:
        # The authors' networks have no batch norm. Here it keeps the teacher's statistics.
        with evaluating(self):
            return {"loss": self.distance(self.encode(adversary), target).mean()}
