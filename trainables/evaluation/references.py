"""The yardsticks that train no representation: the probe on raw pixels, and always naming the commonest class."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from trainables.config import Config, Params, Role
from trainables.data.splits import Data
from trainables.evaluation.robustness import CLEAN, ROBUST
from trainables.evaluation.scores import score_alone, with_tasks_of
from trainables.method import Method
from trainables.objective import Objective
from trainables.randomness import stream_seed
from trainables.threat_model import scoring_threat

MOST_FEATURES = 1024
"""A probe's cost grows with the square of its features, so larger images are projected on this many directions."""
MOST_VALUES = 2**28
"""Training images are left out where all of them would have more values than this, which is 1 GiB."""


class Pixels(Method, abstract=True):
    """The representation is the image itself, or its leading principal components where it is large."""

    directions: Tensor | None = None

    def prepare(self, data: Data) -> None:
        super().prepare(data)
        if math.prod(self.shape) > MOST_FEATURES:
            pixels = data.train.floats(slice(None)).flatten(1)
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(stream_seed(0, "pixels"))
                self.directions = torch.pca_lowrank(pixels, q=min(MOST_FEATURES, len(pixels)), niter=1)[2]

    def encode(self, x: Tensor) -> Tensor:
        pixels = x.flatten(1)
        return pixels if self.directions is None else pixels @ self.directions


def score_references(
    data: Data, params: Params, objective: Objective, splits: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Return each reference's metrics by its name. `params` are those of any trial, which say how to score."""
    most_images = MOST_VALUES // math.prod(data.shape)
    data = with_tasks_of(objective, data)
    if len(data.train) > most_images:
        data = replace(data, train=data.train.spread(most_images))
    scoring = {key: params[key] for key in Pixels.keys_with(Role.SCORING)}
    scoring["norm"] = scoring_threat(params).norm  # A user's method may spell it in a way of its own.
    pixels = Pixels(Config(**scoring), data.shape)
    pixels.prepare(data)

    commonest_class = data.train.first_labels.bincount().argmax()
    commonest: dict[str, float] = {}
    of_pixels = score_alone(pixels, data, splits, 0, objective).metrics
    for split in splits:
        of_pixels = objective.with_mean(of_pixels, split)
        share = (getattr(data, split).first_labels == commonest_class).double().mean().item()
        commonest |= {f"{split}/{CLEAN}": share, f"{split}/{ROBUST}": share}
    return {"pixels": of_pixels, "commonest": commonest}
