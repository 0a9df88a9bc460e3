"""Signs that a model only hides its gradients (Carlini et al., "On Evaluating Adversarial Robustness", 2019).

Each check reads per-image flags, and fails only when its effect is both past a tolerance and significant.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trainables.chance import binomial_tail, is_above_chance

LEVEL = 0.01
GRADIENT_ATTACKS = ("fgsm", "pgd", "pgd-strong", "pgd-long")
BLIND_ATTACKS = ("noise", "square", "transfer")
Flags = list[bool]


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    finding: str


def masking_checks(
    robust: Mapping[str, Flags], by_radius: Mapping[float, Flags], flat: Flags, chance: float
) -> list[Check]:
    """Run every check on the flags of the images that withstood each attack.

    `robust` holds them by attack, at the study's radius. `by_radius` holds PGD's, from radius 0 up to the threat
    model's unlimited radius. `flat` marks rightly classified images with no gradient, and `chance` is the share of
    the commonest class.
    """
    unlimited = max(by_radius)
    blind = [name for name in BLIND_ATTACKS if name in robust]
    resisted = np.all([robust[name] for name in GRADIENT_ATTACKS], axis=0)

    def against(check: str, weak: str, strong: str, tolerance: float) -> Check:
        return _no_stronger(check, (weak, robust[weak]), (strong, robust[strong]), tolerance)

    return [
        against("one step", "fgsm", "pgd", 0.005),
        _falls_with_radius(by_radius),
        _rare("no limit", by_radius[unlimited], chance, f"withstand pgd at radius {unlimited:.3g}"),
        against("convergence", "pgd-long", "pgd-strong", 0.01),
        *(against(name, name, "pgd-strong", 0) for name in blind),
        _rare(
            "per image",
            resisted & ~np.all([robust[name] for name in blind], axis=0),
            0.01,
            f"withstand the gradient attacks but fall to {' or '.join(blind)}",
        ),
        _rare("gradients", flat, 0.01, "have a gradient of exactly zero"),
        against("stronger attack", "autoattack", "pgd-strong", 0.1),
    ]


def above_chance(accuracy: float, images: int, chance: float) -> Check:
    """A collapsed model is as accurate under attack as it is clean, so it can top a sweep."""
    finding = f"clean accuracy is {accuracy:.3f} on {images:,} images, and the commonest class has {chance:.3f}"
    if is_above_chance(accuracy, images, chance):
        return Check("chance", True, finding)
    no_better = round(accuracy * images) <= round(chance * images) < images
    return Check("chance" if no_better else "too few images", False, finding)


def _falls_with_radius(by_radius: Mapping[float, Flags]) -> Check:
    named = [(f"radius {radius:.3g}", by_radius[radius]) for radius in sorted(by_radius)]
    for smaller, larger in pairwise(named):
        check = _no_stronger("radius", smaller, larger, 0)
        if not check.passed:
            return check
    return Check("radius", True, "accuracy does not rise with the radius")


def _no_stronger(name: str, weak: tuple[str, Flags], strong: tuple[str, Flags], tolerance: float) -> Check:
    """Fail if the `weak` attack beats the `strong` one, by McNemar's exact test on the images that only one breaks."""
    after_weak, after_strong = np.asarray(weak[1]), np.asarray(strong[1])
    only_weak, only_strong = int((after_strong & ~after_weak).sum()), int((after_weak & ~after_strong).sum())
    large = only_weak - only_strong > tolerance * len(after_weak)
    failed = large and binomial_tail(only_weak, only_weak + only_strong, 0.5) < LEVEL
    return Check(
        name, not failed, f"{weak[0]} leaves {after_weak.mean():.3f} and {strong[0]} {after_strong.mean():.3f}"
    )


def _rare(name: str, flags: Flags | np.ndarray, share: float, what: str) -> Check:
    """Fail if significantly more than `share` of the images are flagged."""
    count = int(np.sum(flags))
    return Check(name, binomial_tail(count, len(flags), share) >= LEVEL, f"{count:,} of {len(flags):,} images {what}")
