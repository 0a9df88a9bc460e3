"""One finalist's test score minus another's, with its errors over seeds and over test images."""

import math
from dataclasses import replace

import numpy as np

from study.analysis.intervals import Difference, image_error, paired, sampling_error
from study.analysis.ranking import Standing
from study.analysis.table import About, Table
from trainables.per_image import from_text


def difference_on_test(ours: Standing, theirs: Standing, table: Table) -> Difference | None:
    """Both sides have the same seeds, and none has failed. Return None if there are fewer than two."""
    about = table.about
    key, images = about.objective.key("test"), about.definition.value("test_size")
    over_seeds = paired(ours.by_seed(key), theirs.by_seed(key), images if about.objective.is_accuracy else None)
    if over_seeds is None or not about.look.covers_images:
        return over_seeds
    our_scores, their_scores = _by_seed_and_image(ours, table), _by_seed_and_image(theirs, table)
    if our_scores is None or their_scores is None:
        error = unpaired_image_error(ours, theirs, about)
        return over_seeds if error is None else replace(over_seeds, image_error=error, images=images)
    return replace(over_seeds, image_error=image_error(our_scores - their_scores), images=images)


def unpaired_image_error(ours: Standing, theirs: Standing, about: About) -> float | None:
    """Return the standard error over images as if the two sides erred independently, which tends to overstate it.

    Return None where the metric is known only as one number for the whole split.
    """
    key = about.objective.key("test")
    if about.objective.is_accuracy:
        return sampling_error([ours.mean(key), theirs.mean(key)], about.definition.value("test_size")) / 1.96
    if not all(f"{key}_error" in row for side in (ours, theirs) for row in side.complete):
        return None
    return math.hypot(ours.mean(f"{key}_error"), theirs.mean(f"{key}_error"))


def _by_seed_and_image(side: Standing, table: Table) -> np.ndarray | None:
    """Return None if a trial logged no score for each image. A diverged seed has the worst on every one."""
    key, scores = side.objective.key("test"), []
    for row in sorted(side.rows, key=lambda row: row["seed"]):
        if row["state"] != "complete":
            scores.append(np.full(table.about.definition.value("test_size"), side.objective.worst))
        elif text := table.per_image.get(row["trial"], {}).get(key):
            scores.append(from_text(text))
        else:
            return None
    return np.array(scores)
