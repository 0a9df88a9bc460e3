"""Signs that a model only hides its gradients (Carlini et al., "On Evaluating Adversarial Robustness", 2019).

Each check reads per-image flags, and counts an effect only when it is both past a tolerance and significant.
A check fails when the worst case cannot be trusted, or is no robustness at all. A lesser sign shows only that PGD was
not the strongest attack, which the worst case already allows for, so it passes with a remark.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from trainables.chance import binomial_tail, is_above_chance
from trainables.threat_model import NORMS

LEVEL = 0.01
LARGEST_LEAD = 0.1
"""How far another attack may be ahead of strong PGD. Square leads it by 0.03 on published MNIST models."""
RESISTED, COLLAPSED = 2 / 3, 0.85
MARGIN_ATTACKS = tuple(norm.margin_attack for norm in NORMS.values())
GRADIENT_ATTACKS = ("fgsm", "pgd", "pgd-strong", "pgd-long", *MARGIN_ATTACKS)
BLIND_ATTACKS = ("noise", "square", "transfer")
Flags = list[bool]


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    finding: str
    is_remark: bool = False
    """Whether it passed with a lesser sign, which the verdict mentions."""


def masking_checks(
    robust: Mapping[str, Flags], by_radius: Mapping[float, Flags], flat: Flags, chance: float, two_losses: bool = True
) -> list[Check]:
    """Run every check on the flags of the images that withstood each attack.

    `robust` holds them by attack, at the study's radius. `by_radius` holds PGD's, from radius 0 up to the threat
    model's unlimited radius. `flat` marks rightly classified images with no gradient, and `chance` is the share of
    the commonest class. `two_losses` says whether the study's score attacked the margin too.
    """
    unlimited = max(by_radius)
    blind = [name for name in BLIND_ATTACKS if name in robust]

    def withstood(*names: str) -> Flags:
        return np.all([robust[name] for name in names if name in robust], axis=0).tolist()

    def against(check: str, weak: str, strong: str, tolerance: float) -> Check:
        return _no_stronger(check, (weak, robust[weak]), (strong, robust[strong]), tolerance)

    strong_pgd = withstood("pgd-strong", *MARGIN_ATTACKS) if two_losses else robust["pgd-strong"]
    only_blind = np.logical_and(withstood(*GRADIENT_ATTACKS), np.logical_not(withstood(*blind)))
    lesser_signs = [
        against("one step", "fgsm", "pgd", 0.005),
        _falls_with_radius(by_radius),
        against("convergence", "pgd-long", "pgd-strong", 0.01),
        _rare("per image", only_blind, 0.01, f"withstand the gradient attacks but fall to {' or '.join(blind)}"),
    ]
    return [
        _rare("gradients", flat, 0.01, "have a gradient of exactly zero"),
        _rare("no limit", by_radius[unlimited], chance, f"withstand pgd at radius {unlimited:.3g}"),
        _not_one_step_only(by_radius[0.0], robust["fgsm"], strong_pgd),
        _no_collapse(withstood(*robust), strong_pgd),
        *(_small_lead(name, robust[name], strong_pgd) for name in blind),
        *map(_as_remark, lesser_signs),
    ]


def _as_remark(check: Check) -> Check:
    return replace(check, passed=True, is_remark=not check.passed)


def _small_lead(name: str, after_blind: Flags, strong_pgd: Flags) -> Check:
    attacks = (name, after_blind), ("strong PGD", strong_pgd)
    large_lead = _no_stronger(name, *attacks, LARGEST_LEAD)
    if not large_lead.passed:
        return large_lead
    return _as_remark(_no_stronger(name, *attacks, 0))


def _not_one_step_only(clean: Flags, after_fgsm: Flags, strong_pgd: Flags) -> Check:
    """Fail on catastrophic overfitting: most right answers withstand FGSM, and PGD takes nearly all of those."""
    resisted = float(np.mean(after_fgsm))
    check = _no_stronger("collapse", ("strong PGD", strong_pgd), ("fgsm", after_fgsm), COLLAPSED * resisted)
    return check if resisted >= RESISTED * np.mean(clean) else replace(check, passed=True)


def _no_collapse(worst_case: Flags, strong_pgd: Flags) -> Check:
    """Fail if the other attacks take 10 points or half of what PGD leaves, or if plainly nothing is left."""
    if not any(worst_case) and 0.99 ** len(worst_case) < LEVEL:  # Even 1% would have shown.
        return Check("nothing left", False, f"none of {len(worst_case):,} images withstands every attack")
    tolerance = min(LARGEST_LEAD, float(np.mean(strong_pgd)) / 2)
    return _no_stronger("stronger attack", ("the worst case", worst_case), ("strong PGD", strong_pgd), tolerance)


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
