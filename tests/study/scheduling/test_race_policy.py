from collections import Counter

import numpy as np
import pytest

from study.analysis.race_model import Candidates, fit
from study.scheduling.race_policy import next_candidate
from tests.study.race_surfaces import accuracies, grid, lone_candidate, race, ranges


def whole_race(candidates, truth, trials, lag=1, noise=0.01):
    *_, last = race(candidates, truth, noise, np.random.default_rng(0), trials, lag)
    return last


def smooth(candidates):
    return accuracies("smooth", candidates, np.random.default_rng(3))


@pytest.mark.parametrize("lag", [0, 1, 64])
@pytest.mark.parametrize("sizes", [(7, 4), (30, 2), (20,), (3, 3, 3)])
def test_every_arm_is_tried_once_first(sizes, lag):
    candidates = grid(*sizes)
    tried, _ = whole_race(candidates, smooth(candidates), sizes[0], lag)
    assert sorted(candidates.arms[tried]) == list(range(sizes[0]))


def test_arms_may_have_any_numbers():
    plain = grid(3, 4)
    renamed = Candidates(plain.coordinates, plain.categorical, np.array([40, -1, 7])[plain.arms])
    assert whole_race(renamed, smooth(plain), 20) == whole_race(plain, smooth(plain), 20)


def test_a_range_opens_with_a_spread_and_then_closes_in():
    candidates = ranges(300, 1)
    places = candidates.coordinates[:, 0]
    tried, _ = whole_race(candidates, 0.9 - (places - 0.7) ** 2, 50)
    assert np.diff([0, *sorted(places[tried[:20]]), 1]).max() < 0.15
    assert np.median(np.abs(places[tried[20:]] - 0.7)) < 0.12


def test_a_lone_candidate_gets_every_trial():
    assert whole_race(lone_candidate(), [0.5], 8)[0] == [0] * 8


def test_a_race_goes_on_looking_while_everything_fails():
    tried, _ = whole_race(grid(3, 4), np.full(12, -np.inf), 24)
    assert Counter(tried) == dict.fromkeys(range(12), 2)


def test_the_one_candidate_that_trains_is_found_and_settles():
    truth = np.where(np.arange(12) == 8, 0.7, -np.inf)
    posterior = fit(grid(3, 4), *whole_race(grid(3, 4), truth, 40))
    assert posterior.leader == 8
    assert posterior.is_settled(0.02)


def test_poor_arms_get_few_trials():
    tried, _ = whole_race(grid(7), [0.04, 0.1, 0.2, 0.3, 0.44, 0.45, 0.44], 60)
    assert sum(candidate < 4 for candidate in tried) <= 10


def test_a_pack_is_spread_over_the_contenders():
    candidates = grid(7, 4)
    truth = smooth(candidates)
    tried, merits = whole_race(candidates, truth, 20)
    pending = []
    for _ in range(64):
        pending.append(next_candidate(candidates, tried, merits, pending))
    assert len(set(pending)) >= 5
    assert max(Counter(pending).values()) < len(pending) / 2
    assert truth[pending].mean() > np.median(truth)


def test_trials_go_to_candidates_that_may_lead():
    candidates, tried, merits = grid(6), [], []
    generator = np.random.default_rng(0)
    for _ in range(30):
        tried.append(next_candidate(candidates, tried, merits, [], may_lead=np.arange(6) < 3))
        merits.append(0.5 + 0.02 * tried[-1] + generator.normal(0, 0.01))
    assert max(tried[6:]) == 2


def test_a_resumed_race_makes_the_same_choices():
    tried, merits = whole_race(grid(5, 4), smooth(grid(5, 4)), 30, lag=2)
    for count in range(2, 30):
        ended = count - 2
        assert next_candidate(grid(5, 4), tried[:ended], merits[:ended], tried[ended:count]) == tried[count]


def first_settled_look(shape, noise, tolerance, seed):
    """Whether the first settled leader is within the tolerance of the best, or None if 80 trials settle nothing."""
    candidates, generator = grid(7, 4), np.random.default_rng(seed)
    truth = accuracies(shape, candidates, generator)
    for tried, merits in race(candidates, truth, noise, generator, trials=80):
        posterior = fit(candidates, tried, merits)
        if posterior.is_settled(tolerance):
            return bool(truth[posterior.leader] >= truth.max() - tolerance)
    return None


@pytest.mark.parametrize("shape", ["smooth", "flat", "cliff", "rough"])
def test_a_settled_winner_is_within_the_tolerance_and_easy_questions_settle(shape):
    easy = [first_settled_look(shape, 0.005, 0.01, seed) for seed in range(1000, 1012)]
    easy += [first_settled_look(shape, 0.01, 0.02, seed) for seed in range(4000, 4012)]
    noisy = [first_settled_look(shape, 0.015, 0.01, seed) for seed in range(2000, 2012)]
    noisy += [first_settled_look(shape, 0.03, 0.02, seed) for seed in range(3000, 3012)]
    assert None not in easy
    assert np.mean([right for right in easy + noisy if right is not None]) >= 0.9


def test_the_estimate_of_the_trials_to_settle_is_of_the_right_size():
    candidates, ratios = grid(7, 4), []
    for generator in map(np.random.default_rng, range(500, 512)):
        for tried, merits in race(candidates, accuracies("flat", candidates, generator), 0.01, generator, trials=150):
            if len(tried) < 28:
                continue
            posterior = fit(candidates, tried, merits)
            if len(tried) == 28:
                estimate = posterior.trials_to_settle(0.01)
            if posterior.is_settled(0.01):
                break
        if estimate:
            ratios.append((len(tried) - 28) / estimate)
    assert len(ratios) >= 6
    assert 0.5 < np.median(ratios) < 2
