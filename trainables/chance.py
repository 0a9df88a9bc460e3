"""Whether an accuracy is more than always naming the commonest class would give."""

from collections.abc import Sequence

from scipy.special import bdtrc

LEVEL = 0.05
UNEVEN = 0.06
"""How far the commonest class's share may exceed an even one before accuracy alone misleads."""


def binomial_tail(count: int, n: int, probability: float) -> float:
    """The chance of `count` or more."""
    return float(bdtrc(count - 1, n, probability)) if count else 1.0


def is_above_chance(accuracy: float, images: int, share: float) -> bool:
    """This is a one-sided binomial test against the commonest class's `share`."""
    return binomial_tail(round(accuracy * images), images, share) < LEVEL


def is_at_chance(accuracy: float, images: int, commonest: int) -> bool:
    """Where there are so few images that no model could pass the test, it is enough to beat the commonest class."""
    if commonest == images:
        return False  # With one class, nothing can be told.
    if is_above_chance(1.0, images, commonest / images):
        return not is_above_chance(accuracy, images, commonest / images)
    return round(accuracy * images) <= commonest


def are_uneven(class_sizes: Sequence[int]) -> bool:
    return max(class_sizes) / sum(class_sizes) > 1 / len(class_sizes) + UNEVEN
