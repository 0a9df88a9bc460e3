"""What an audit found, and how the verdict says it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from study.analysis.intervals import binomial_interval
from trainables.threat_model import NORMS, Linf, ThreatModel


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What strong attacks and the masking checks found of one trial's checkpoint, on some of the test images."""

    trial: int
    images: int
    eps: float
    accuracies: dict[str, float]
    """`clean`, and under each attack."""
    worst_case: float
    """The share of images that withstand every attack."""
    checks: list[dict[str, Any]]
    settings: dict[str, dict[str, Any]]
    warnings: list[str]
    radii: list[float]
    curves: dict[str, list[float]]
    """Each finalist's accuracy under PGD at those radii."""
    examples: dict[str, Any]
    norm: str = Linf.norm
    """The norm of `eps` and `radii`. A stored audit that names none was made under L∞."""

    @property
    def threat(self) -> ThreatModel:
        return NORMS[self.norm](self.eps)

    @property
    def passed(self) -> bool:
        return all(check["passed"] for check in self.checks)


def audits_in_words(audit: Audit | None) -> Iterator[str]:
    if audit is None:
        return
    low, high = binomial_interval(audit.worst_case, audit.images)
    yield (
        f"Audit of its best checkpoint on {audit.images:,} test images: clean {audit.accuracies['clean']:.3f}, "
        f"PGD {audit.accuracies['pgd']:.3f}, worst case {audit.worst_case:.3f} (95% interval {low:.3f} to {high:.3f}) "
        f"with strong PGD and AutoAttack{'; it passes the masking checks' * audit.passed}."
    )
    failed = {check["name"]: check["finding"] for check in audit.checks if not check["passed"]}
    if "chance" in failed:
        yield f"It has collapsed to chance ({failed['chance']}), so it is not registered."
        return
    if too_few := failed.pop("too few images", None):
        yield f"There are too few images to tell it from chance ({too_few}), so it is not registered."
    if failed:
        yield (
            f"It fails {len(failed)} of the checks for gradient masking ({'; '.join(failed.values())}). "
            "Do not trust its PGD figures or their margins; it is not registered."
        )
