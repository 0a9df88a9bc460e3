"""Made-up candidates and merits for the tests of races."""

import numpy as np

from study.analysis.race_model import Candidates
from study.scheduling.race_policy import next_candidate


def grid(*sizes, categorical_axis=False):
    """A full grid whose first parameter is the axis."""
    ranks = np.array(list(np.ndindex(sizes)))
    categorical = np.zeros(len(sizes), dtype=bool)
    categorical[0] = categorical_axis
    return Candidates(ranks / np.maximum(ranks.max(axis=0), 1), categorical, ranks[:, 0])


def ranges(count, dimensions):
    """Random points, each an arm of its own."""
    points = np.random.default_rng(0).random((count, dimensions))
    return Candidates(points, np.zeros(dimensions, dtype=bool), np.arange(count))


def lone_candidate():
    return Candidates(np.zeros((1, 0)), np.zeros(0, dtype=bool), np.zeros(1, dtype=int))


def accuracies(shape, candidates, generator):
    """Each candidate's true accuracy on a random surface of this shape."""
    points = candidates.coordinates
    dimensions = points.shape[1]
    bowl = (points - generator.random(dimensions)) ** 2 @ generator.uniform(0.1, 1, dimensions)
    if shape == "smooth":
        return 0.85 - 0.3 * bowl
    if shape == "flat":
        return 0.8 - 0.05 * bowl
    if shape == "rough":
        return 0.8 - 0.2 * bowl + generator.normal(0, 0.015, len(points))
    assert shape == "cliff"
    climb = points @ generator.uniform(0.3, 1, dimensions)
    climb /= climb.max()
    fallen = generator.choice([-np.inf, 0.15])
    return np.where(climb > generator.uniform(0.6, 0.9), fallen, 0.6 + 0.25 * climb - 0.1 * bowl)


def race(candidates, truth, noise, generator, trials, lag=1):
    """Yields the candidates tried and their merits after each trial. The last `lag` results are not read."""
    tried, merits = [], []
    for count in range(trials):
        ended = max(count - lag, 0)
        tried.append(next_candidate(candidates, tried[:ended], merits[:ended], tried[ended:]))
        merits.append(truth[tried[-1]] + generator.normal(0, noise))
        yield tried, merits
