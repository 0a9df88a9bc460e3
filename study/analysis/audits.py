"""What an audit found, and how the verdict says it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from study.analysis.intervals import binomial_interval
from trainables.threat_model import NORMS, Linf, ThreatModel

NOT_MASKING = ("chance", "too few images", "nothing left", "collapse")
"""The checks that a model fails for being weak, and not for hiding its gradients."""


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
    is_of_winner: bool = True
    """If not, it is of another side of a claim. That has no curves or examples, and is never registered."""

    @property
    def threat(self) -> ThreatModel:
        return NORMS[self.norm](self.eps)

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> dict[str, str]:
        """What each failed check found, by its name."""
        return {check["name"]: check["finding"] for check in self.checks if not check["passed"]}

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints of it."""
        shown = {key: value for key, value in asdict(self).items() if key not in ("examples", "is_of_winner")}
        figures = {"clean_accuracy": self.accuracies["clean"], "worst_case_accuracy": self.worst_case}
        return shown | figures | {"passed": self.passed}


def standing_alone_in_words(name: str, audit: Audit) -> Iterator[str]:
    """These sentences are for an audit outside a launch, which registers nothing."""
    return audits_in_words(audit, f"{name} in {audit.threat.describe()}, on", registers=False)


def audits_in_words(
    audit: Audit | None, subject: str = "its best checkpoint on", registers: bool = True
) -> Iterator[str]:
    if audit is None:
        return
    therefore = ", so it is not registered" if registers else ""
    low, high = binomial_interval(audit.worst_case, audit.images)
    outcome = "; it passes the masking checks" if audit.passed else ""
    yield (
        f"Audit of {subject} {audit.images:,} test images: clean {audit.accuracies['clean']:.3f}, "
        f"PGD {audit.accuracies['pgd']:.3f}, worst case {audit.worst_case:.3f} (95% interval {low:.3f} to {high:.3f}) "
        f"with strong PGD and AutoAttack{outcome}."
    )
    failed = audit.failures
    if "chance" in failed:
        yield f"It has collapsed to chance ({failed['chance']}){therefore}."
        return
    if too_few := failed.pop("too few images", None):
        yield f"There are too few images to tell it from chance ({too_few}){therefore}."
    if collapse := failed.pop("collapse", None):
        yield f"It has collapsed: it resists one step and falls to several ({collapse}){therefore}."
    if nothing_left := failed.pop("nothing left", None):
        yield f"It has no robustness at this radius ({nothing_left}){therefore}."
    if failed:
        yield (
            f"It fails {len(failed)} of the checks for gradient masking ({'; '.join(failed.values())}). "
            f"Do not trust its PGD figures{' or their margins; it is not registered' if registers else ''}."
        )
    remarks = [check["finding"] for check in audit.checks if check.get("is_remark")]
    if remarks and audit.passed:
        yield f"PGD is not the strongest attack on it ({'; '.join(remarks)}), so quote the worst case."


def other_side_in_words(arm: str, audit: Audit) -> str:
    """A baseline may well be at chance or have no robustness. Only masking puts a margin over it in doubt."""
    sentence = (
        f"The same audit of {arm}: clean {audit.accuracies['clean']:.3f}, PGD {audit.accuracies['pgd']:.3f}, "
        f"worst case {audit.worst_case:.3f}."
    )
    masked = [finding for name, finding in audit.failures.items() if name not in NOT_MASKING]
    if "collapse" in audit.failures:
        sentence += f" It has collapsed: it resists one step and falls to several ({audit.failures['collapse']})."
    if masked:
        sentence += f" It hides its gradients ({'; '.join(masked)}), so do not trust its PGD figures or their margins."
    return sentence
