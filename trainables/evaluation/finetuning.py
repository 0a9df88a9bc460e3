"""The published ways to put a classifier on a trained backbone.

    lp    linear probing: the backbone is frozen, and the classifier trains on clean images
    alf   adversarial linear finetuning: the same, on images under the scoring attack
    aff   adversarial full finetuning: every weight trains, on TRADES (Zhang et al., 2019)

Each ends on the epoch with the best robust accuracy on validation images.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn
from torch.optim import Optimizer

from trainables.attacks.losses import cross_entropy
from trainables.attacks.pgd import pgd
from trainables.evaluation.probe import Classifier
from trainables.evaluation.scores import accuracies
from trainables.losses.trades import trades
from trainables.method import Batch, Method
from trainables.networks.modes import evaluating
from trainables.optimizers import OPTIMIZERS
from trainables.phase import Phase
from trainables.randomness import normal, stream
from trainables.threat_model import scoring_threat

PROTOCOLS = ("lp", "alf", "aff")
WEIGHT_DECAY = 2e-4
RATE_DROPS = (0.6, 0.8)
TRADES_WEIGHT, TRADES_STEPS = 6.0, 10
SELECTION_IMAGES = 500


class LinearHead(nn.Module):
    """The classifier for the data's first task. `Finetuning` keeps its copy of the best epoch here too."""

    best_accuracy: Tensor

    def __init__(self, classes: int, features: int, like: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(like.new_zeros(classes, features))
        self.bias = nn.Parameter(like.new_zeros(classes))
        self.register_buffer("best_accuracy", like.new_full((), -1))

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias)


class Finetuning(Phase):
    """A last phase that trains a classifier on `method.encode`, and keeps it as `method.finetuning`."""

    is_averaged = False  # It ends on its best epoch instead.

    def __init__(
        self,
        method: Method,
        epochs: int,
        *,
        protocol: str,
        lr: float,
        backbone: nn.Module,
        features: int,
        augment: Callable[[Tensor, Generator], Tensor] | None = None,
    ) -> None:
        """`backbone` is the module that `encode` runs, and `features` is the width of what `encode` returns."""
        super().__init__(method, epochs)
        self.protocol = protocol
        self.lr = lr
        self.backbone = backbone
        self.features = features
        self.augment = augment
        self.threat = scoring_threat(method.config)

    @property
    def head(self) -> LinearHead:
        return self.method.finetuning

    def prepare(self) -> None:
        classes = next(iter(self.method.data.classes.values()))
        self.method.finetuning = LinearHead(classes, self.features, like=next(self.backbone.parameters()))
        for number, tensor in enumerate(self._changing()):
            self.head.register_buffer(f"best_{number}", tensor.clone())

    def logits(self, x: Tensor) -> Tensor:
        return self.head(self.method.encode(x)).to(x.dtype)

    def trained_probe(self) -> tuple[Tensor, Tensor]:
        return self.head.weight.detach(), self.head.bias.detach()

    def optimizer(self) -> Optimizer:
        trained = [self.head.weight, self.head.bias]
        if self.protocol == "aff":
            trained.extend(self.backbone.parameters())
        return OPTIMIZERS["sgd"](trained, lr=self.lr, weight_decay=WEIGHT_DECAY)

    def rate_share(self, progress: float) -> float:
        drops_passed = [drop for drop in RATE_DROPS if progress > drop]
        return 0.1 ** len(drops_passed)

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        data = self.method.data
        x = data.training_images(rows, generator)
        if self.augment:
            x = self.augment(x, generator)
        batch = {"x": x, "labels": data.train.first_labels[rows]}
        if self.protocol == "aff":
            return batch | {"attack_start": normal(generator, *x.shape)}
        return batch | {"attack_start": self.threat.random_offset(x, generator)}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        config, x, labels = self.method.config, batch["x"], batch["labels"]
        if self.protocol == "aff":
            return trades(self.logits, self.backbone, batch, self.threat, beta=TRADES_WEIGHT, steps=TRADES_STEPS)

        def error(images: Tensor) -> Tensor:
            return cross_entropy(self.logits(images), labels)

        with evaluating(self.backbone), torch.no_grad():
            if self.protocol == "alf":
                x = pgd(error, x, batch["attack_start"], self.threat, config.attack_steps, config.attack_reach)
            features = self.method.encode(x)
        return {"loss": F.cross_entropy(self.head(features), labels)}

    @torch.no_grad()
    def end_epoch(self, seed: int, last: bool) -> None:
        """Copy the weights if this epoch is the best so far. After the last, go back to the best and drop the copy."""
        head = self.head
        accuracy = self._robust_accuracy(seed)
        improved = accuracy >= head.best_accuracy
        head.best_accuracy.copy_(accuracy.maximum(head.best_accuracy))
        for number, tensor in enumerate(self._changing()):
            best = head.get_buffer(f"best_{number}")
            if improved:
                best.copy_(tensor)
            if last:
                tensor.copy_(best)
                delattr(head, f"best_{number}")

    def _robust_accuracy(self, seed: int) -> Tensor:
        val = self.method.data.val[:SELECTION_IMAGES]
        classifier = Classifier(self.method, self.head.weight, self.head.bias)
        generator, config = stream(self.method.data.device, seed, "selection"), self.method.config
        right = [accuracies(classifier, val.floats(at), val.first_labels[at], config, generator) for at in val.chunks()]
        return torch.cat([flags["robust_accuracy"] for flags in right]).float().mean()

    def _changing(self) -> list[Tensor]:
        """Return the tensors that this phase changes."""
        tensors = [*self.trained_probe()]
        if self.protocol == "aff":
            tensors.extend(self.backbone.state_dict().values())
        return tensors
