"""Adversarial training (Madry, Makelov, Schmidt, Tsipras and Vladu, ICLR 2018)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Generator, Tensor

from trainables.attacks.losses import cross_entropy
from trainables.attacks.pgd import pgd
from trainables.config import bounded
from trainables.method import Batch
from trainables.methods.supervised import Attacking
from trainables.networks.modes import evaluating


class PGDAT(Attacking):
    """L = CE(p(x'), y), where x' is the neighbour of x that PGD finds worst.

    With one step of 1.25 radii, it is fast FGSM training (Wong, Rice and Kolter, ICLR 2020).
    """

    name = "pgd_at"

    @dataclass(frozen=True, kw_only=True)
    class Config(Attacking.Config):
        train_attack_noise: float = bounded(1.0, 0, 2)
        """The radius of the attack's random start, in units of `train_eps`."""

    def attack_start(self, x: Tensor, generator: Generator) -> Tensor:
        return self.config.train_attack_noise * self.train_threat.random_offset(x, generator)

    def pgd(self, batch: Batch, objective: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Return the batch's images after the training attack, which runs in eval mode.

        It raises the cross-entropy, or else the sum of what `objective` gives for the attacked images.
        """

        def error(images: Tensor) -> Tensor:
            return cross_entropy(self.logits(images), batch["labels"])

        steps, reach = self.config.train_attack_steps, self.config.train_attack_reach
        with evaluating(self):
            # Fast FGSM takes its one gradient at a start that is not clipped to 0..1.
            return pgd(
                objective or error, batch["x"], batch["attack_start"], self.train_threat, steps, reach, steps > 1
            )

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"loss": F.cross_entropy(self.logits(self.pgd(batch)), batch["labels"])}
