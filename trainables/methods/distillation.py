"""What FARE and DeACL share: a student that starts as a frozen teacher's copy, and must match it under attack."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.optim import Optimizer

from trainables.config import bounded
from trainables.data.splits import Data
from trainables.method import Batch, Method
from trainables.methods.adversarial import Adversarial
from trainables.methods.contrastive import CLUSTERING, PRETRAINING, Pretraining
from trainables.methods.simclr import SimCLR
from trainables.networks.borrowed import BorrowedEncoder
from trainables.networks.modes import evaluating
from trainables.optimizers import OPTIMIZERS
from trainables.phase import Phase

TEACHING = CLUSTERING
"""The phase in which a clean SimCLR becomes the teacher."""


class TeacherTraining(Pretraining):
    def optimizer(self) -> Optimizer:
        trained = [parameter for parameter in self.method.parameters() if parameter.requires_grad]
        return OPTIMIZERS["adam"](trained, lr=self.method.config.teacher_lr)

    def batch(self, rows: Tensor, generator: Generator) -> Batch:
        return SimCLR.views(self.method, self.method.data.unlabelled.training_images(rows, generator), generator)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return SimCLR.contrast(self.method, batch)


class Distillation(Adversarial, SimCLR, abstract=True):
    """The teacher is the checkpoint `init`, else a pretrained `backbone`, else a SimCLR that trains first.

    Subclasses give `distance` and `distil`. No label is used.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(Adversarial.Config):
        teacher_epochs: int = bounded(100, 1)
        teacher_lr: float = bounded(1e-3, 1e-12)
        """Adam's rate for that SimCLR."""

    borrows_encoder = True
    teacher: nn.Module

    def distance(self, features: Tensor, target: Tensor) -> Tensor:
        """Return how far each image's features are from the teacher's, `[n]`. The attack raises this."""
        raise NotImplementedError

    def distil(self, x: Tensor, adversary: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Return the loss, from the images, their adversaries and the teacher's features of the clean images."""
        raise NotImplementedError

    def views(self, x: Tensor, generator: Generator) -> Batch:
        return {"x": x, "attack_start": self.train_threat.random_offset(x, generator)}

    def contrast(self, batch: Batch) -> dict[str, Tensor]:
        x = batch["x"]
        with evaluating(self):
            with torch.no_grad():
                target = self.teacher(x.contiguous(memory_format=torch.channels_last), 0).to(x.dtype)
            adversary = self.attack(
                lambda images: self.distance(self.encode(images), target), x, batch["attack_start"], clip=False
            )
        return self.distil(x, adversary, target)

    def build_backbone(self) -> Any:
        borrowed = self.data_description.borrowed
        return (
            BorrowedEncoder(borrowed.build()) if borrowed and self.config.init != "none" else super().build_backbone()
        )

    def borrowed_method(self) -> Method | None:
        return self.backbone.method if isinstance(self.backbone, BorrowedEncoder) else None

    @property
    def pretrains(self) -> bool:
        return True

    def make_phases(self) -> list[Phase]:
        phases = super().make_phases()
        if self.config.init == "none" and not self.pretrained_backbones(self.config):
            phases[TEACHING] = TeacherTraining(self, self.config.teacher_epochs)
        return phases

    def prepare(self, data: Data) -> None:
        super().prepare(data)
        self.teacher = copy.deepcopy(self.backbone).requires_grad_(False)

    def begin_phase(self, seed: int) -> None:
        super().begin_phase(seed)
        if self.phase == PRETRAINING:
            self.teacher.load_state_dict(self.backbone.state_dict())

    def end_epoch(self, seed: int, last: bool) -> None:
        super().end_epoch(seed, last)
        if last:
            self.teacher = nn.Identity()  # It would double the checkpoint.
