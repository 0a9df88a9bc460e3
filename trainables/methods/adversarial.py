"""What the adversarial contrastive methods share: the training attack, and the A-InfoNCE options of RoCL and AdvCL."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from trainables.attacks.pgd import pgd
from trainables.config import SteppedAttack, bounded, one_of, radius
from trainables.data.splits import Shape
from trainables.errors import BadInput
from trainables.losses.alpha import SHAPES, AlphaSchedule
from trainables.losses.infonce import VARIANTS, a_infonce
from trainables.methods.contrastive import Contrastive
from trainables.threat_model import ThreatModel, training_threat


class Adversarial(Contrastive, abstract=True):
    @dataclass(frozen=True, kw_only=True)
    class Config(Contrastive.Config, SteppedAttack):
        train_eps: float = radius(8 / 255)

    @property
    def train_threat(self) -> ThreatModel:
        return training_threat(self.config, self.config.train_eps)

    def attack(self, objective: Callable[[Tensor], Tensor], x: Tensor, start: Tensor, clip: bool = True) -> Tensor:
        config = self.config
        return pgd(objective, x, start, self.train_threat, config.train_attack_steps, config.train_attack_reach, clip)


class Asymmetric(Adversarial, abstract=True):
    """An `alpha_schedule` turns inferior positives on, and a `tau` or `beta` above 0 turns hard negatives on."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Adversarial.Config):
        variant: str = one_of(*VARIANTS)
        gamma: float = bounded(1.0, 0, 1000)
        tau: float = bounded(0.0, 0, 0.99)
        """The class prior, about 1 / classes."""
        beta: float = bounded(0.0, 0, 10)
        alpha_schedule: str = one_of("none", *SHAPES, "learned")
        alpha_min: float = bounded(0.2, 0, 1)
        alpha_max: float = bounded(0.5, 0, 1)
        alpha_warmup: float = bounded(0.075, 0, 1)
        """The share of pretraining whose mean distance becomes d_max."""
        d_min: float = bounded(0.5, 0)
        """The distance at which α reaches `alpha_max`."""
        d_min_relative: bool = True
        """Whether `d_min` is a share of d_max, and not a length in one backbone's features."""
        alpha_knot1: float = bounded(0.25, 0, 1)
        alpha_knot2: float = bounded(0.5, 0, 1)
        alpha_knot3: float = bounded(0.75, 0, 1)
        """The heights of the `learned` curve."""

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.alpha_schedule not in ("none", "constant") and self.alpha_min > self.alpha_max:
                raise BadInput(f"alpha_min={self.alpha_min:g} is above alpha_max={self.alpha_max:g}; raise alpha_max")

        def idle(self) -> dict[str, str]:
            knots = ["alpha_knot1", "alpha_knot2", "alpha_knot3"]
            ramp = [*knots, "alpha_max", "alpha_warmup", "d_min", "d_min_relative"]
            if self.alpha_schedule == "none":
                unused = [*ramp, "alpha_min"]
                if self.variant == "rocl":
                    unused.append("gamma")
            elif self.alpha_schedule == "constant":
                unused = ramp
            elif self.alpha_schedule == "learned":
                unused = []
            else:
                unused = knots
            return super().idle() | dict.fromkeys(unused, "alpha_schedule")

    def __init__(self, config: Any, shape: Shape) -> None:
        super().__init__(config, shape)
        self.schedule = None if config.alpha_schedule == "none" else AlphaSchedule(config)

    def symmetric_loss(self, views: Tensor, gamma: float = 1.0) -> Tensor:
        """Return the loss without inferior positives or hard negatives, which is what training attacks raise."""
        return a_infonce(views, variant=self.config.variant, temperature=self.config.temperature, gamma=gamma).loss

    def asymmetric_loss(self, views: Tensor, features: Callable[[], tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
        """`features` gives h of clean images and of their adversaries. Only a schedule needs them."""
        config, terms = self.config, {}
        if self.schedule:
            with torch.no_grad():
                clean, adversarial = (h.to(torch.promote_types(h.dtype, torch.float32)) for h in features())
                d = F.pairwise_distance(clean, adversarial).mean()
            warming_up = self.epoch < config.alpha_warmup * config.epochs
            terms = {"alpha": self.schedule(d, len(clean), warming_up), "distance": d}
        hard = config.tau > 0 or config.beta > 0
        loss, floor_share = a_infonce(
            views,
            variant=config.variant,
            temperature=config.temperature,
            alpha=terms.get("alpha"),
            gamma=config.gamma,
            tau=config.tau if hard else None,
            beta=config.beta,
        )
        if hard:
            terms["floor_share"] = floor_share
        return {"loss": loss, **terms}
