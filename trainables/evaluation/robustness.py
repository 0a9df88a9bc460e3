"""Which images a classifier gets right, clean and under the scoring attacks.

One classifier takes `[n, C, H, W]` images and `[n]` labels, and gives `[n, classes]` logits. A stack of them takes
`[members, n, C, H, W]` and `[members, n]`, and gives `[members, classes, n]`. Flags have the labels' shape.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.attacks.losses import Loss, Model, cross_entropy, margin
from trainables.attacks.pgd import pgd
from trainables.config import Config
from trainables.objective import ACCURACIES
from trainables.threat_model import ThreatModel, scoring_threat

CLEAN, ROBUST = ACCURACIES
BALANCED = {CLEAN: "balanced_accuracy", ROBUST: "balanced_robust_accuracy"}
Flags = dict[str, Tensor]
"""By `CLEAN` and `ROBUST`, the images that a classifier gets right."""


@dataclass(frozen=True)
class ScoringAttack:
    """PGD on each of `losses` in turn. An image is robust if it withstands them all."""

    threat: ThreatModel
    steps: int
    reach: float
    losses: tuple[Loss, ...] = (cross_entropy,)

    @classmethod
    def from_config(cls, config: Config) -> "ScoringAttack":
        losses = (cross_entropy,) if config.attack == "pgd" else (cross_entropy, margin)
        return cls(scoring_threat(config), config.attack_steps, config.attack_reach, losses)

    @torch.no_grad()
    def survivors(self, model: Model, x: Tensor, labels: Tensor, offset: Tensor, standing: Tensor) -> Tensor:
        """Flag the images that are `standing` and stay right under every loss. Each attack starts at `offset`."""
        is_stack = labels.dim() == 2
        for loss in self.losses:
            if is_stack:  # Its members get different images wrong, and must keep one shape.
                standing = standing & self._withstood(loss, model, x, labels, offset)
            else:
                withstood = self._withstood(loss, model, x[standing], labels[standing], offset[standing])
                standing = standing.masked_scatter(standing, withstood)
        return standing

    def _withstood(self, loss: Loss, model: Model, x: Tensor, labels: Tensor, offset: Tensor) -> Tensor:
        adversarial = pgd(lambda images: loss(model(images), labels), x, offset, self.threat, self.steps, self.reach)
        return is_right(model, adversarial, labels)


def is_right(model: Model, x: Tensor, labels: Tensor) -> Tensor:
    return model(x).argmax(1) == labels


def by_image(flags: Flags, labels: Tensor, task: str | None) -> dict[str, Tensor]:
    """Return, by the name of each accuracy, the `[..., n]` values that it is the mean of.

    The first task, which has no name here, also has balanced accuracies, in which every class weighs the same.
    """
    if task is not None:
        return {f"{task}/{name}": right.double() for name, right in flags.items()}
    class_sizes = labels.bincount()
    weights = len(labels) / (class_sizes.count_nonzero() * class_sizes[labels]).double()
    plain = {name: right.double() for name, right in flags.items()}
    return plain | {BALANCED[name]: right * weights for name, right in flags.items()}
