"""The attacks by name, with their settings. Reading this imports no torch, so a wrong name is refused at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from trainables.config import Value


class Limit(Enum):
    """What limits the change that an attack makes."""

    BALL = auto()
    """The threat model that it is given. Only these attacks count in a worst case."""
    NEAREST = auto()
    """Nothing: it seeks the nearest mistake in L2, and the distance is judged afterwards."""
    OWN = auto()
    """A rule of its own that has no radius, such as a largest rotation."""


@dataclass(frozen=True)
class Attack:
    function: str
    """`module.function` in this package.

    It takes the model, images, labels, threat model and generator, then `settings` by name. It returns the attacked
    images.
    """
    settings: Mapping[str, Value] = field(default_factory=dict)
    limit: Limit = Limit.BALL
    needs_color: bool = False
    needs_encoder: bool = False
    """Whether it takes the encoder in place of the classifier."""
    draws: int = 1
    """Runs whose accuracies are averaged."""
    slice: int = 250
    """Images in one job. It decides which noise an image meets, so it does not depend on the hardware."""


ATTACKS = {
    "fgsm": Attack("gradient.ascend", {"steps": 1, "stride": 1}),
    "bim": Attack("gradient.ascend", {"steps": 10}),
    "pgd": Attack("gradient.ascend", {"steps": 20, "restarts": 1}),
    "pgd-strong": Attack("gradient.ascend", {"steps": 50, "restarts": 10}),
    "cw-linf": Attack("gradient.ascend", {"steps": 50, "restarts": 1, "loss": "margin"}),
    "pgd-margin": Attack("gradient.ascend", {"steps": 50, "restarts": 1, "loss": "margin"}),
    "embedding": Attack("embedding.displace", {"steps": 20, "reach": 5}, needs_encoder=True),
    "autoattack": Attack("libraries.autoattack"),
    "cw-l2": Attack("libraries.cw_l2", {"bisections": 6, "steps": 200}, limit=Limit.NEAREST),
    "one-pixel": Attack(
        "black_box.one_pixel", {"pixels": 1, "population": 400, "generations": 100}, limit=Limit.OWN, slice=25
    ),
    "spatial": Attack("black_box.spatial", {"angles": 31, "shifts": 5}, limit=Limit.OWN, slice=125),
    "color": Attack("color.color", limit=Limit.OWN, needs_color=True, draws=30),
    # These serve the masking checks.
    "pgd-long": Attack("gradient.ascend", {"steps": 100, "stride": 0.125, "restarts": 10}),
    "square": Attack("libraries.square", {"queries": 1000}),
    "noise": Attack("black_box.noise", {"draws": 1000}),
    "transfer": Attack("gradient.ascend", {"steps": 20, "restarts": 1, "drop": False}),
}
