"""Training a classifier on labels. A subclass can bring any network that gives logits."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn
from torch.optim import Optimizer

from trainables.config import SteppedAttack, bounded
from trainables.data.augment import weak_view
from trainables.data.splits import Shape
from trainables.method import Batch
from trainables.methods.with_backbone import WithBackbone
from trainables.networks.headed import Headed, require_logits
from trainables.threat_model import ThreatModel, training_threat


class Supervised(WithBackbone):
    """L = CE(p(x), y). The network's own head is the classifier that is scored, so no probe is fitted."""

    @dataclass(frozen=True, kw_only=True)
    class Config(WithBackbone.Config):
        augment: bool = False
        """Whether training images are shifted by up to four pixels, and mirrored as `flip` says."""

    may_not_fit = ("network.head.",)

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.network = copy.deepcopy(self.build_network())  # Trials must not share a module that was built once.
        if not isinstance(self.network, Headed):
            require_logits(self.network, f"the network of {self.name}", shape, self.data_description.n_classes)

    def build_network(self) -> nn.Module:
        """Return a new module that maps `[n, C, H, W]` images in 0..1 to `[n, classes]` logits."""
        return Headed(self.build_backbone(), self.data_description.n_classes)

    def logits(self, x: Tensor) -> Tensor:
        return self.network(x).to(x.dtype)

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        batch = super().batch(rows, generator)
        if self.config.augment:
            batch["x"] = weak_view(batch["x"], generator, flip=self.flips_images_of(self.data))
        return batch

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"loss": F.cross_entropy(self.logits(batch["x"]), batch["labels"])}

    def optimizer(self) -> Optimizer:
        return self.optimizer_of(self)

    # Where a network's head cannot be told from the rest, its logits stand for the features.
    def encode(self, x: Tensor) -> Tensor:
        return self.network.features(x).to(x.dtype) if isinstance(self.network, Headed) else self.logits(x)

    def trained_probe(self) -> tuple[Tensor, Tensor]:
        if isinstance(self.network, Headed):
            return self.network.head.weight.detach(), self.network.head.bias.detach()
        identity = torch.eye(self.data_description.n_classes, device=self.data.device)
        return identity, identity.new_zeros(len(identity))


class Attacking(Supervised, abstract=True):
    """What PGD-AT and TRADES share. A batch has the noise that their attack starts from."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Supervised.Config, SteppedAttack):
        train_attack_steps: int = bounded(10, 1)
        train_attack_reach: float = bounded(2.5, 0, 100)

    @property
    def train_threat(self) -> ThreatModel:
        return training_threat(self.config, self.config.train_eps)

    def attack_start(self, x: Tensor, generator: Generator) -> Tensor:
        raise NotImplementedError

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        batch = super().batch(rows, generator)
        return batch | {"attack_start": self.attack_start(batch["x"], generator)}
