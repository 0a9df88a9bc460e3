"""What an attacker may do to an image: move it by at most a radius in some norm, with pixels staying in 0..1.

A new norm is one subclass here and its entry in `NORMS`. This file does not import torch, so that reports can use it.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from trainables.errors import BadInput

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from trainables.config import Config

    Ball = tuple[Tensor, ...]
    """Whatever a norm needs to project. Each tensor has the images' leading axes, so an attack can drop images."""

IMAGE_AXES = (-3, -2, -1)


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
    photo_radius: ClassVar[float]
    """The usual radius on photos."""
    digit_radius: ClassVar[float | None] = None
    """The usual radius on other images, where the methods' own defaults do not suit this norm."""
    least_side: ClassVar[int] = 1
    """The smallest images that Square can attack in this norm."""
    margin_attack: ClassVar[str]
    """The name that PGD on the margin has in this norm."""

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

    def require_room(self, shape: Sequence[int]) -> None:
        if min(shape[1:]) < self.least_side:
            raise BadInput(f"attacks in {self.symbol} need images of at least {self.least_side} pixels a side")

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
    photo_radius = 8 / 255
    margin_attack = "cw-linf"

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


class L2(ThreatModel):
    """The Euclidean length of the change to all pixels may be up to the radius."""

    norm = "l2"
    symbol = tag_name = autoattack_name = "L2"
    photo_radius = 0.5
    digit_radius = 1.5
    least_side = 5
    margin_attack = "pgd-margin"

    def random_offset(self, x: Tensor, generator: Generator) -> Tensor:
        direction = x.detach().clone().normal_(generator=generator)
        share_of_volume = x.new_empty(*x.shape[:-3], 1, 1, 1).uniform_(generator=generator)
        return direction * (share_of_volume ** (1 / math.prod(x.shape[-3:])) / _lengths(direction))

    def ball(self, x: Tensor) -> Ball:
        return (x.detach(),)

    def step(self, x: Tensor, gradient: Tensor, length: Tensor) -> Tensor:
        # A pixel at black or white cannot go further, so it must not use up any of the step's length.
        inward = gradient * ((x + gradient.sign()).clamp(0, 1) != x)
        # A saturated softmax gives gradients so small that their squares would round to zero.
        inward = inward / inward.abs().amax(IMAGE_AXES, keepdim=True).clamp(min=1e-37)
        return x.addcmul(inward, length / _lengths(inward))

    def project(self, x: Tensor, ball: Ball) -> Tensor:
        # Clipping comes first, so that what it takes off is not lost from the radius.
        (centre,) = ball
        change = x.clamp(0, 1) - centre
        return centre.addcmul(change, (self.radius / _lengths(change)).clamp(max=1)).clamp(0, 1)

    def unlimited_radius(self, shape: Sequence[int]) -> float:
        return math.sqrt(math.prod(shape))


def _lengths(images: Tensor) -> Tensor:
    """Return each image's Euclidean length, kept off zero so that it can divide."""
    return images.norm(dim=IMAGE_AXES, p=2, keepdim=True).clamp(min=1e-12)


NORMS: dict[str, type[ThreatModel]] = {norm.norm: norm for norm in (Linf, L2)}


def scoring_threat(config: Config | Mapping[str, Any]) -> ThreatModel:
    """Return the threat model that a trial is scored under, from its config or its stored parameters."""
    params = config if isinstance(config, Mapping) else vars(config)
    return threat_named(params.get("norm"))(params["eps"])


def training_threat(config: Config, radius: float | Tensor) -> ThreatModel:
    """Return the threat model of a training attack, which has the scoring norm and a radius of its own."""
    return threat_named(config.norm)(radius)


def threat_named(norm: object) -> type[ThreatModel]:
    """Return the threat model that a trial's `norm` names, in any letter case."""
    # A checkpoint of release 0.1.0 was scored under L∞, whatever a user's own `norm` meant in it.
    return NORMS.get(str(norm).lower(), Linf)
