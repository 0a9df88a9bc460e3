"""What an attacker may do to an image: move it by at most a radius in some norm, with pixels staying in 0..1.

A new norm is one subclass here and its entry in `NORMS`. This file does not import torch, so that reports can use it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from trainables.config import Config

    Ball = tuple[Tensor, ...]
    """Whatever a norm needs to project. Each tensor has the images' leading axes, so an attack can drop images."""


@dataclass(frozen=True)
class ThreatModel(ABC):
    """A norm and a radius. Images are `[..., C, H, W]`.

    No method reads a value back from a tensor or changes its arguments, so all of them stack and compile.
    """

    radius: Any
    """A float, or a scalar tensor where stacked trials differ in it."""

    norm: ClassVar[str]
    """The name that is stored."""
    symbol: ClassVar[str]
    """The name in sentences, tables and figures."""
    tag_name: ClassVar[str]
    """The name in the registry's tags, in plain ASCII."""
    autoattack_name: ClassVar[str]
    """The name that AutoAttack and Square know."""

    def with_radius(self, radius: float | Tensor) -> ThreatModel:
        """Return the same norm at another radius."""
        return type(self)(radius)

    def start(self, x: Tensor, offset: Tensor) -> Tensor:
        """Move `x` by `offset`, which is in units of the radius. The result is not yet projected."""
        return x + self.radius * offset

    @abstractmethod
    def random_offset(self, x: Tensor, generator: Generator) -> Tensor:
        """Draw a uniform point of the unit ball for each image.

        It is drawn apart from the attack, which then needs no generator and can run inside a loss.
        """

    @abstractmethod
    def ball(self, x: Tensor) -> Ball:
        """Describe the images allowed around each of `x`, once for all the steps of an attack."""

    @abstractmethod
    def step(self, x: Tensor, gradient: Tensor, length: Tensor) -> Tensor:
        """Move each image by `length` in this norm, in the direction that gains most. It is not yet projected."""

    @abstractmethod
    def project(self, x: Tensor, ball: Ball) -> Tensor:
        """Bring each image back into its ball and into 0..1."""

    @abstractmethod
    def unlimited_radius(self, shape: Sequence[int]) -> float:
        """Return the radius at which any image of shape `(C, H, W)` can become any other."""

    def describe(self) -> str:
        """Return a phrase for a sentence, such as "the L∞ ball of radius 0.1"."""
        return f"the {self.symbol} ball of radius {self.radius:g}"

    def as_tag(self) -> str:
        """Return the value of a registered model's `threat_model` tag."""
        return f"{self.tag_name}, eps {self.radius:g}, white box, images in 0..1"


class Linf(ThreatModel):
    """Every pixel may change by up to the radius."""

    norm = "linf"
    symbol = "L∞"
    tag_name = "L-infinity"
    autoattack_name = "Linf"

    def random_offset(self, x: Tensor, generator: Generator) -> Tensor:
        # A clone has the memory layout of `x`, which decides the pixel that each draw goes to.
        return x.detach().clone().uniform_(-1, 1, generator=generator)

    def ball(self, x: Tensor) -> Ball:
        return (x - self.radius).clamp(min=0), (x + self.radius).clamp(max=1)

    def step(self, x: Tensor, gradient: Tensor, length: Tensor) -> Tensor:
        return x.addcmul(gradient.sign(), length)

    def project(self, x: Tensor, ball: Ball) -> Tensor:
        low, high = ball
        return x.clamp(low, high)

    def unlimited_radius(self, shape: Sequence[int]) -> float:
        return 1.0


NORMS: dict[str, type[ThreatModel]] = {Linf.norm: Linf}


def scoring_threat(config: Config | Mapping[str, Any]) -> ThreatModel:
    """Return the threat model that a trial is scored under, from its config or its parameters."""
    return Linf(config["eps"] if isinstance(config, Mapping) else config.eps)


def training_threat(config: Config, radius: float | Tensor) -> ThreatModel:
    """Return the threat model of a training attack, which has the scoring norm and a radius of its own."""
    return Linf(radius)
