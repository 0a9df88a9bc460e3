"""Intervals: paired ones over seeds and images, and binomial ones over images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev, variance

import numpy as np
from scipy.special import stdtrit

ALPHA = 0.05


@dataclass(frozen=True)
class Difference:
    """The mean of paired differences, with its standard error over `n` seeds and, apart from that, over images."""

    mean: float
    error: float
    n: int
    image_error: float = 0.0
    images: int = 0

    @property
    def is_mostly_over_images(self) -> bool:
        """Whether the images make more of the 95% interval's width than the seeds do."""
        return self.half_width() ** 2 > 2 * replace(self, image_error=0.0).half_width() ** 2

    def half_width(self, alpha: float = ALPHA) -> float:
        """Each error has its own t quantile, which is Banerjee's interval.

        Satterthwaite's pooled degrees of freedom would trust a few seeds most when they happen to agree.
        """
        over_seeds, over_images = stdtrit([self.n - 1, max(self.images - 1, 1)], 1 - alpha / 2)
        return math.hypot(over_seeds * self.error, over_images * self.image_error)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        half = self.half_width(alpha)
        return self.mean - half, self.mean + half


def paired(ours: Mapping[int, float], theirs: Mapping[int, float], images: int | None) -> Difference | None:
    """Compare two scores over the seeds that both have. Return None if there are fewer than two.

    `images` is the number that accuracies are shares of, and None for another kind of score.
    """
    differences = [ours[seed] - theirs[seed] for seed in ours.keys() & theirs.keys()]
    if len(differences) < 2:
        return None
    # Scores move in steps, so equal differences are a coincidence and not a spread of zero.
    step = 1 / images if images else _smallest_step([*ours.values(), *theirs.values()])
    spread = max(stdev(differences), step / math.sqrt(6))
    return Difference(fmean(differences), spread / math.sqrt(len(differences)), len(differences))


def _smallest_step(scores: list[float]) -> float:
    """Return 1 for counts, and otherwise what float32 can tell apart."""
    return 1.0 if all(float(score).is_integer() for score in scores) else 1e-6 * max(map(abs, scores))


def image_error(differences: np.ndarray) -> float:
    """Return the error that the draw of the images adds to that over seeds, from `[seeds, images]` differences.

    This is the images' component in a two-way analysis of variance: what all seeds agree on about an image.
    What they disagree on is already in the spread of the seeds' means.
    """
    seeds, images = differences.shape
    if images < 2:
        return 0.0
    by_image = differences.mean(axis=0)
    residuals = differences - by_image - differences.mean(axis=1, keepdims=True) + by_image.mean()
    residual_variance = (residuals**2).sum() / ((seeds - 1) * (images - 1))
    return math.sqrt(max(0.0, by_image.var(ddof=1) - residual_variance / seeds) / images)


def holm_intervals(
    differences: Sequence[Difference], untested: int = 0, level: float = ALPHA
) -> list[tuple[float, float]]:
    """Give each difference an interval at its level in Holm's procedure, so it excludes zero when Holm rejects.

    Claims that were planned but are `untested` keep their share of `level`, so that a crash narrows no other interval.
    """
    intervals, standing = {}, len(differences) + untested
    left = dict(enumerate(differences))
    while left:
        strengths = {index: abs(found.mean) / found.half_width(level / standing) for index, found in left.items()}
        strongest = max(strengths, key=strengths.__getitem__)
        intervals[strongest] = left.pop(strongest).interval(level / standing)
        if strengths[strongest] > 1:
            standing -= 1
    return [intervals[index] for index in range(len(differences))]


def ties(arms: Sequence[Mapping[int, float]], images: int | None) -> list[int]:
    """Which arms after the first, the leader, may really be the best. All have the same two or more seeds.

    Two seeds say almost nothing about one pair's spread, so it is pooled over all arms, as in a two-way analysis
    of variance; a pair that spreads more keeps its own. The tests share `ALPHA` among the rivals.
    """
    seeds, rivals = list(arms[0]), len(arms) - 1
    centred = [[arm[seed] - fmean(arm.values()) for seed in seeds] for arm in arms]
    pooled = fmean(variance(column) for column in zip(*centred, strict=True)) / (len(seeds) - 1)
    critical = stdtrit(rivals * (len(seeds) - 1), 1 - ALPHA / 2 / rivals)
    gaps = {index: paired(arms[0], arms[index], images) for index in range(1, len(arms))}
    return [i for i, gap in gaps.items() if gap and gap.mean <= critical * max(gap.error, math.sqrt(2 * pooled))]


def sampling_error(accuracies: Sequence[float], images: int) -> float:
    """The 95% half-width that a finite test set gives an accuracy, or the difference of two if independent."""
    # Agresti and Coull's adjustment keeps it above zero at accuracies of 0 and 1.
    shares = [(accuracy * images + 2) / (images + 4) for accuracy in accuracies]
    return 1.96 * math.sqrt(sum(share * (1 - share) for share in shares) / (images + 4))


def binomial_interval(accuracy: float, images: int) -> tuple[float, float]:
    """Return Wilson's 95% interval."""
    # Imported late: it takes longer than all else that a report imports, and only audited studies need it.
    from scipy.stats import binomtest

    # The mean of several random attacks can lie between two whole counts, and its interval then lies between theirs.
    right = accuracy * images
    counts = [math.floor(right), math.ceil(right)]
    lows, highs = zip(*(binomtest(count, images).proportion_ci(1 - ALPHA, "wilson") for count in counts), strict=True)
    return float(np.interp(right, counts, lows)), float(np.interp(right, counts, highs))
