"""Margins over the baselines on the test split, and when the evidence allows none."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from study.analysis.intervals import holm_intervals, paired, sampling_error
from study.analysis.ranking import Standing
from study.analysis.table import About
from trainables.chance import is_at_chance


@dataclass(frozen=True)
class Margin:
    """An arm minus a baseline on the test split, with its 95% interval."""

    arm: str
    baseline: str
    mean: float
    low: float
    high: float
    seeds: int


@dataclass(frozen=True)
class Claim:
    """An arm set against a baseline. It has either a margin or an obstacle."""

    ours: Standing
    theirs: Standing
    margin: Margin | None = None
    obstacle: str | None = None

    @property
    def needs_more_seeds(self) -> bool:
        if self.margin:
            return self.margin.low <= 0 <= self.margin.high
        return len(self.ours.rows) < 2 and not (self.ours.mishaps or self.theirs.mishaps)


def weigh(confirmed: list[Standing], ranked: list[Standing], about: About) -> list[Claim]:
    """One claim for each arm that makes any, against each baseline. `confirmed` has the winner first."""
    claimants = [standing for standing in confirmed if not standing.baseline] if about.confirm_all else confirmed[:1]
    pairs = [(ours, theirs) for theirs in confirmed if theirs.baseline for ours in claimants]
    obstacles = [_unsound(ours, ranked, about) or _unsound(theirs, ranked, about) for ours, theirs in pairs]

    key, images = about.objective.key("test"), about.definition.value("test_size")
    differences = {
        number: difference
        for number, (ours, theirs) in enumerate(pairs)
        if not obstacles[number] and (difference := paired(ours.by_seed(key), theirs.by_seed(key), images))
    }
    found = holm_intervals(list(differences.values()), untested=len(pairs) - len(differences))
    intervals = dict(zip(differences, found, strict=True))
    most = 1.0 if about.objective.is_accuracy else math.inf  # that two accuracies can differ by

    claims = []
    for number, (ours, theirs) in enumerate(pairs):
        if number not in differences:
            claims.append(Claim(ours, theirs, obstacle=obstacles[number] or "there are under two paired seeds"))
            continue
        difference, (low, high) = differences[number], intervals[number]
        margin = Margin(ours.arm, theirs.arm, difference.mean, max(low, -most), min(high, most), difference.n)
        obstacle = None
        if low > 0 or high < 0:
            ahead, behind = (ours, theirs) if about.objective.merit(difference.mean) > 0 else (theirs, ours)
            obstacle = _unfair_lead(ahead, behind, ranked, about)
        claims.append(Claim(ours, theirs, obstacle=obstacle) if obstacle else Claim(ours, theirs, margin))
    return claims


def _unsound(side: Standing, ranked: list[Standing], about: About) -> str | None:
    """Why one side's confirm trials can bear no claim, for it or against it.

    A crash may hide a seed that was about to diverge, or one that would have scored well, so it can be neither
    dropped nor counted as the worst.
    """
    if side.seeds_in("failed") or not math.isfinite(side.mean(about.objective.key("test"))):
        return f"for {side.arm}, {side.mishaps}"
    best = next((standing for standing in ranked if standing.arm == side.arm), side)
    if best.configuration != side.configuration:
        return f"the search has since chosen another configuration of {side.arm}; launch again to confirm it"
    return None


def _unfair_lead(ahead: Standing, behind: Standing, ranked: list[Standing], about: About) -> str | None:
    """Why a lead may not be real: a constant model's score, or a crash that kept the other side from its best."""
    if ahead.at_chance:
        return f"for {ahead.arm}, {ahead.mishaps}"
    sizes = about.class_sizes("test")
    if about.objective.is_accuracy and is_at_chance(ahead.mean("test/clean_accuracy"), sum(sizes), max(sizes)):
        return f"{ahead.arm} is at chance on the test split"
    chosen, *others = [standing for standing in ranked if standing.arm == behind.arm]
    for other in others:
        if other.seeds_in("failed"):
            scores = other.by_seed(about.objective.key("val"))
            known = [scores[row["seed"]] for row in other.rows if row["state"] != "failed"]
            if not known or about.objective.merit(fmean(known)) > chosen.merit:
                return f"{behind.arm} was not fully tuned: for {other.configuration}, {other.mishaps}"
    return None


def claims_in_words(claims: list[Claim], about: About) -> Iterator[str]:
    objective, images = about.objective, about.definition.value("test_size")
    scale, unit = objective.units_in_one, objective.unit
    what = f"{unit} of {objective.label}" if objective.is_accuracy else unit
    level = "95% interval" if len(claims) == 1 else "Holm-corrected 95% interval"
    errors = []
    for claim in claims:
        ours, theirs, margin = claim.ours, claim.theirs, claim.margin
        subject = f"{_with_scores(ours)} against" if about.confirm_all else "Against"
        subject += f" {_with_scores(theirs)}"
        if margin is None:
            yield f"{subject}: no interval and no claim, because {claim.obstacle}."
            continue
        if objective.is_accuracy:
            errors.append(sampling_error([arm.mean(objective.key("test")) for arm in (ours, theirs)], images))
        else:
            errors.append(1.96 * math.hypot(*(arm.mean(f"{objective.key('test')}_error") for arm in (ours, theirs))))
        if margin.low <= 0 <= margin.high:
            finding = "no effect found"
        else:
            finding = "better" if objective.merit(margin.mean) > 0 else "worse"
        mean, low, high = (f"{scale * value:+.1f}" for value in (margin.mean, margin.low, margin.high))
        yield f"{subject}: {finding}, {mean} {what} ({level} {low} to {high})."
    if errors:
        yield f"Intervals cover seeds; having {images:,} test images adds up to ±{scale * max(errors):.1f} {unit}."


def _with_scores(side: Standing) -> str:
    score = side.mean(side.objective.key("test"))
    if side.seeds_in("failed") or not math.isfinite(score):
        return side.arm
    if not side.objective.is_accuracy:
        return f"{side.arm} ({side.objective.label} {side.objective.format(score)})"
    scores = f"clean {side.mean('test/clean_accuracy'):.3f}, robust {side.mean('test/robust_accuracy'):.3f}"
    return f"{side.arm} ({scores}; {side.mishaps})" if side.mishaps else f"{side.arm} ({scores})"
