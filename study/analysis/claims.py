"""Margins over the baselines on the test split, and when the evidence allows none."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from study.analysis.differences import difference_on_test, unpaired_image_error
from study.analysis.intervals import Difference, holm_intervals
from study.analysis.ranking import Standing, finalists
from study.analysis.table import About, Table
from trainables.chance import is_at_chance
from trainables.objective import ACCURACIES


@dataclass(frozen=True)
class Margin:
    """An arm minus a baseline on the test split, with an interval that holds 95% over all of a study's looks."""

    arm: str
    baseline: str
    mean: float
    low: float
    high: float
    seeds: int


@dataclass(frozen=True)
class Claim:
    """An arm set against a baseline, or the winner against the runner-up. It has either a margin or an obstacle."""

    ours: Standing
    theirs: Standing
    margin: Margin | None = None
    obstacle: str | None = None
    is_limited_by_images: bool = False
    """Whether the test images give more of the error than the seeds, so that more seeds would not narrow it."""
    covers_images: bool = True

    @property
    def is_undecided(self) -> bool:
        """Whether more seeds could turn it into a finding. They undo no crash."""
        if self.margin:
            return self.margin.low <= 0 <= self.margin.high
        return len(self.ours.rows) < 2 and not (self.ours.mishaps or self.theirs.mishaps)


def weigh(confirmed: list[Standing], ranked: list[Standing], table: Table) -> list[Claim]:
    """One claim for each arm that makes any, against each baseline. `confirmed` has the winner first."""
    about = table.about
    claimants = [standing for standing in confirmed if not standing.baseline] if about.confirm_all else confirmed[:1]
    pairs = [(ours, theirs) for theirs in confirmed if theirs.baseline for ours in claimants]
    obstacles = [
        _unsound(ours, about) or _outdated(ours, ranked) or _unsound(theirs, about) or _outdated(theirs, ranked)
        for ours, theirs in pairs
    ]
    return _test_together(pairs, obstacles, ranked, table)


def weigh_runner_up(confirmed: list[Standing], ranked: list[Standing], table: Table) -> Claim | None:
    """Set the winner against the round's runner-up. It is a test of its own, and changes no claim over a baseline."""
    if len(confirmed) < 2 or confirmed[1].baseline:
        return None
    winner, runner_up = confirmed[:2]
    obstacle = _unsound(winner, table.about) or _unsound(runner_up, table.about)
    # A new runner-up opens no round, so there is no launch to suggest.
    if [standing.configuration for standing in finalists(ranked)[1:2]] != [runner_up.configuration]:
        obstacle = obstacle or "the search has since found another runner-up"
    return _test_together([(winner, runner_up)], [obstacle], ranked, table)[0]


def _test_together(
    pairs: list[tuple[Standing, Standing]], obstacles: list[str | None], ranked: list[Standing], table: Table
) -> list[Claim]:
    """The pairs share the look's level, by Holm's procedure."""
    about = table.about
    differences: dict[int, Difference] = {
        number: difference
        for number, (ours, theirs) in enumerate(pairs)
        if not obstacles[number] and (difference := difference_on_test(ours, theirs, table))
    }
    found = holm_intervals(list(differences.values()), len(pairs) - len(differences), about.look.level)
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
        if obstacle:
            claims.append(Claim(ours, theirs, obstacle=obstacle))
        else:
            claims.append(Claim(ours, theirs, margin, None, difference.is_mostly_over_images, difference.images > 0))
    return claims


def _unsound(side: Standing, about: About) -> str | None:
    """Why one side's confirm trials can bear no claim, for it or against it.

    A crash may hide a seed that was about to diverge, or one that would have scored well, so it can be neither
    dropped nor counted as the worst.
    """
    if side.seeds_in("failed") or not math.isfinite(side.mean(about.objective.key("test"))):
        return f"for {side.arm}, {side.mishaps}"
    return None


def _outdated(side: Standing, ranked: list[Standing]) -> str | None:
    best = next((standing for standing in ranked if standing.arm == side.arm), side)
    if best.configuration != side.configuration:
        return f"the search has since chosen another configuration of {side.arm}; launch again to confirm it"
    return None


def _unfair_lead(ahead: Standing, behind: Standing, ranked: list[Standing], about: About) -> str | None:
    """Why a lead may not be real: a constant model, a missed floor, or a crash that kept the other side back."""
    if ahead.at_chance or ahead.missed_floors:
        return f"for {ahead.arm}, {ahead.mishaps}"
    sizes = about.class_sizes("test")
    if about.objective.attacked and is_at_chance(ahead.mean("test/clean_accuracy"), sum(sizes), max(sizes)):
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
    level = "95% interval" if len(claims) == 1 else "Holm-corrected 95% interval"
    for claim in claims:
        subject = f"{_with_scores(claim.ours)} against" if about.confirm_all else "Against"
        yield f"{subject} {_with_scores(claim.theirs)}: {_finding(claim, level, about)}."
    if over_seeds := [claim for claim in claims if claim.margin and not claim.covers_images]:
        objective, images = about.objective, about.definition.value("test_size")
        errors = [unpaired_image_error(claim.ours, claim.theirs, about) for claim in over_seeds]
        if None in errors:
            yield f"Intervals cover seeds and not the test images, since {objective.label} has no value for each image."
        else:
            amount = f"±{objective.units_in_one * 1.96 * max(filter(None, errors), default=0):.1f} {objective.unit}"
            yield f"Intervals cover seeds; having {images:,} test images adds up to {amount}."


def runner_up_in_words(claim: Claim, about: About) -> str:
    return f"Beside the runner-up, {_with_scores(claim.theirs)}: {_finding(claim, '95% interval', about)}."


def _finding(claim: Claim, level: str, about: About) -> str:
    objective, margin = about.objective, claim.margin
    if margin is None:
        return f"no interval and no claim, because {claim.obstacle}"
    if margin.low <= 0 <= margin.high:
        finding = "no effect found"
    else:
        finding = "better" if objective.merit(margin.mean) > 0 else "worse"
    what = f"{objective.unit} of {objective.label}" if objective.is_accuracy else objective.unit
    mean, low, high = map(objective.format_margin, (margin.mean, margin.low, margin.high))
    return f"{finding}, {mean} {what or f'in {objective.label}'} ({level} {low} to {high})"


def _with_scores(side: Standing) -> str:
    score = side.mean(side.objective.key("test"))
    if side.seeds_in("failed") or not math.isfinite(score):
        return side.arm
    objective, scores = side.objective, []
    if objective.metric not in ACCURACIES:
        scores.append(f"{objective.label} {objective.format(score)}")
    if objective.attacked:
        scores.append(f"clean {side.mean('test/clean_accuracy'):.3f}, robust {side.mean('test/robust_accuracy'):.3f}")
    return f"{side.arm} ({'; '.join([*scores, side.mishaps] if side.mishaps else scores)})"
