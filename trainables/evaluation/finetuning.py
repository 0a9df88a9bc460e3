"""The published ways to put a classifier on a contrastive backbone.

    lp    linear probing: the backbone is frozen, and the classifier trains on clean images
    alf   adversarial linear finetuning: the same, on images under the scoring attack
    aff   adversarial full finetuning: every weight trains, on TRADES (Zhang et al., 2019)

Each ends on the epoch with the best robust accuracy on validation images.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn
from torch.optim import Optimizer

from trainables.attacks.losses import cross_entropy
from trainables.attacks.pgd import pgd
from trainables.evaluation.probe import Classifier
from trainables.evaluation.scores import accuracies
from trainables.method import Batch, Method
from trainables.networks.modes import evaluating
from trainables.optimizers import OPTIMIZERS
from trainables.randomness import normal, stream
from trainables.threat_model import scoring_threat

PROTOCOLS = ("lp", "alf", "aff")
WEIGHT_DECAY = 2e-4
RATE_DROPS = (0.6, 0.8)
TRADES_WEIGHT, TRADES_STEPS, TRADES_JITTER = 6.0, 10, 0.001
SELECTION_IMAGES = 500


class Finetuning(nn.Module):
    """The classifier for the data's first task, and a copy of the best epoch."""

    method: Method
    backbone: nn.Module
    best_accuracy: Tensor

    def __init__(self, method: Method, backbone: nn.Module, features: int) -> None:
        super().__init__()
        vars(self).update(method=method, backbone=backbone)  # not as children: the method owns this module
        self.config, self.data = method.config, method.data
        self.threat = scoring_threat(self.config)
        self.task, classes = next(iter(self.data.classes.items()))
        like = next(backbone.parameters())
        self.weight, self.bias = nn.Parameter(like.new_zeros(classes, features)), nn.Parameter(like.new_zeros(classes))
        self.register_buffer("best_accuracy", like.new_full((), -1))
        for number, tensor in enumerate(self._changing()):
            self.register_buffer(f"best_{number}", tensor.clone())

    def logits(self, x: Tensor) -> Tensor:
        return F.linear(self.method.encode(x), self.weight, self.bias).to(x.dtype)

    def optimizer(self) -> Optimizer:
        trained = [self.weight, self.bias, *(self.backbone.parameters() if self.config.protocol == "aff" else [])]
        return OPTIMIZERS["sgd"](trained, lr=self.config.finetune_lr, weight_decay=WEIGHT_DECAY)

    def rate_share(self, progress: float) -> float:
        return 0.1 ** sum(progress > drop for drop in RATE_DROPS)

    def batch(self, x: Tensor, rows: Tensor, generator: Generator) -> Batch:
        if self.config.protocol == "aff":
            noise = normal(generator, *x.shape)
        else:
            noise = self.threat.random_offset(x, generator)
        return {"x": x, "labels": self.data.train.labels[self.task][rows], "attack_start": noise}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        config, x, labels = self.config, batch["x"], batch["labels"]
        if config.protocol == "aff":
            return self._trades(x, labels, batch["attack_start"])

        def error(images: Tensor) -> Tensor:
            return cross_entropy(self.logits(images), labels)

        with evaluating(self.backbone), torch.no_grad():
            if config.protocol == "alf":
                x = pgd(error, x, batch["attack_start"], self.threat, config.attack_steps, config.attack_reach)
            features = self.method.encode(x)
        return {"loss": F.cross_entropy(F.linear(features, self.weight, self.bias), labels)}

    def _trades(self, x: Tensor, labels: Tensor, noise: Tensor) -> dict[str, Tensor]:
        def divergence(clean: Tensor, images: Tensor) -> Tensor:
            """KL(p_clean ‖ p_images), per image."""
            return (clean.softmax(1) * (clean.log_softmax(1) - self.logits(images).log_softmax(1))).sum(1)

        with evaluating(self.backbone):
            target = self.logits(x).detach()
            start = TRADES_JITTER / max(self.threat.radius, TRADES_JITTER) * noise
            adversarial = pgd(lambda images: divergence(target, images), x, start, self.threat, TRADES_STEPS)
        clean = self.logits(x)
        kl = divergence(clean, adversarial).mean()
        return {"loss": F.cross_entropy(clean, labels) + TRADES_WEIGHT * kl, "trades_kl": kl}

    @torch.no_grad()
    def keep_best(self, seed: int, restore: bool) -> None:
        """After an epoch. With `restore`, end on the best one and drop the copy."""
        x, labels = self.data.val.floats(slice(SELECTION_IMAGES)), self.data.val.labels[self.task]
        classifier, generator = Classifier(self.method, self.weight, self.bias), stream(x.device, seed, "selection")
        accuracy = accuracies(classifier, x, labels[: len(x)], self.config, generator)["robust_accuracy"].float().mean()
        improved = accuracy >= self.best_accuracy
        self.best_accuracy.copy_(accuracy.maximum(self.best_accuracy))
        for number, tensor in enumerate(self._changing()):
            best = self.get_buffer(f"best_{number}")
            if improved:
                best.copy_(tensor)
            if restore:
                tensor.copy_(best)
                delattr(self, f"best_{number}")

    def _changing(self) -> Iterator[Tensor]:
        yield from (self.weight.detach(), self.bias.detach())
        if self.config.protocol == "aff":
            yield from self.backbone.state_dict().values()
