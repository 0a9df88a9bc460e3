"""The attacks by name, with their settings. Reading this imports no torch, so a wrong name is refused at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from trainables.config import Value


@dataclass(frozen=True)
class Attack:
    function: str
    """In this package. It takes the model, images, labels, threat model and generator, and returns images."""
    settings: Mapping[str, Value] = field(default_factory=dict)
    norm: Literal["L∞", "L2", ""] = "L∞"
    """Empty for a threat model that has no radius."""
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
    "autoattack": Attack("libraries.autoattack"),
    "cw-l2": Attack("libraries.cw_l2", {"bisections": 6, "steps": 200}, norm="L2"),
    "one-pixel": Attack("black_box.one_pixel", {"pixels": 1, "population": 400, "generations": 100}, norm="", slice=25),
    "spatial": Attack("black_box.spatial", {"angles": 31, "shifts": 5}, norm="", slice=125),
    "color": Attack("color.color", norm="", draws=30),
    # These serve the masking checks.
    "pgd-long": Attack("gradient.ascend", {"steps": 100, "stride": 0.125, "restarts": 10}),
    "square": Attack("libraries.square", {"queries": 1000}),
    "noise": Attack("black_box.noise", {"draws": 1000}),
    "transfer": Attack("gradient.ascend", {"steps": 20, "restarts": 1, "drop": False}),
}
