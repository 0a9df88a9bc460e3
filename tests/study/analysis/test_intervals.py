import numpy as np
import pytest
from scipy import stats

from study.analysis.intervals import (
    Difference,
    binomial_interval,
    holm_intervals,
    image_error,
    paired,
    sampling_error,
    ties,
)


def difference(values):
    return paired(dict(enumerate(values)), dict.fromkeys(range(len(values)), 0.0), images=10**9)


def test_the_interval_is_scipys_paired_t_interval_over_shared_seeds():
    ours, theirs = {1: 0.5, 2: 0.62, 3: 0.58, 9: 0.0}, {3: 0.31, 2: 0.4, 1: 0.2}
    reference = stats.ttest_rel([0.5, 0.62, 0.58], [0.2, 0.4, 0.31])
    assert paired(ours, theirs, 500).interval() == pytest.approx(reference.confidence_interval())
    assert paired(ours, theirs, 500).interval(reference.pvalue)[0] == pytest.approx(0, abs=1e-9)


def test_one_seed_gives_no_interval_and_a_gap_of_one_image_twice_is_no_effect():
    assert paired({0: 0.9}, {0: 0.1}, 500) is None
    assert paired({0: 0.502, 1: 0.502}, {0: 0.5, 1: 0.5}, 500).interval()[0] < 0


@pytest.mark.parametrize("level", [0.05, 0.02])
def test_intervals_exclude_zero_exactly_where_holms_adjusted_p_value_rejects(level):
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(200):
        samples = random.normal(1.5, 1, (3, 5))
        differences = [difference(sample.tolist()) for sample in samples]
        p = stats.ttest_1samp(samples, 0, axis=1).pvalue
        adjusted = np.maximum.accumulate(np.sort(p) * [3, 2, 1])[p.argsort().argsort()]
        rejected = [not low <= 0 <= high for low, high in holm_intervals(differences, level=level)]
        assert rejected == (adjusted < level).tolist()
        outcomes.add(sum(rejected))
    assert outcomes == {0, 1, 2, 3}


def test_the_image_error_is_the_covariance_between_seeds_over_images():
    random = np.random.default_rng(0)
    differences = random.normal(0, 0.3, 200) + random.normal(0, 0.2, (4, 1)) + random.normal(0, 0.5, (4, 200))
    between_seeds = np.cov(differences)[np.triu_indices(4, 1)].mean()
    assert image_error(differences) == pytest.approx((between_seeds / 200) ** 0.5)
    assert image_error(np.array([[1.0, 0, 1, 0], [0, 1, 0, 1]])) == 0, "the seeds agree on nothing"


@pytest.mark.parametrize("image_deviation", [0.3, 1, 3])
def test_three_seeds_and_the_images_hold_a_looks_level_where_satterthwaite_does_not(image_deviation):
    random, level, studies = np.random.default_rng(0), 0.04 / 3, 20_000
    seeds = random.normal(0, 3**0.5, (studies, 3))
    means, errors = seeds.mean(1) + random.normal(0, image_deviation, studies), stats.sem(seeds, axis=1)
    widths = [Difference(0, error, 3, image_deviation, 500).half_width(level) for error in errors]
    assert np.mean(np.abs(means) > widths) <= level
    variances = errors**2 + image_deviation**2
    freedom = variances**2 / (errors**4 / 2 + image_deviation**4 / 499)
    if image_deviation < 1:
        assert np.mean(np.abs(means) > stats.t.isf(level / 2, freedom) * variances**0.5) > 2 * level


@pytest.mark.parametrize("seeds", [2, 4])
@pytest.mark.parametrize("spreads", [[0.02] * 7, [0.02] * 3 + [0.005] * 4], ids=["even", "uneven"])
def test_an_arm_as_good_as_any_is_the_leader_or_ties_19_times_in_20(seeds, spreads):
    random, kept = np.random.default_rng(0), 0
    for _ in range(600):
        scores = 0.4 + random.normal(0, spreads, (seeds, 7)).T + random.normal(0, 0.05, seeds)
        order = np.argsort(-scores.mean(1))
        kept += 0 in order[[0, *ties([dict(enumerate(scores[arm].tolist())) for arm in order], 500)]]
    assert kept / 600 >= 0.95


def test_two_seeds_part_arms_that_are_far_apart():
    arms = [(0.44, 0.43), (0.41, 0.43), (0.32, 0.34), (0.27, 0.22), (0.06, 0.04)]
    assert ties([dict(enumerate(arm)) for arm in arms], 500) == [1]


def test_sampling_error_is_binomial_and_never_zero():
    assert sampling_error([0.5], 10_000) == pytest.approx(0.0098, rel=1e-3)
    assert sampling_error([0.5, 0.5], 10_000) == pytest.approx(0.0098 * 2**0.5, rel=1e-3)
    assert sampling_error([0.0], 100) > 0.02


@pytest.mark.parametrize("right", [0, 7, 7.4, 49.5, 50])
def test_wilsons_bounds_lie_1_96_of_their_own_standard_errors_from_the_accuracy(right):
    accuracy = right / 50
    low, high = binomial_interval(accuracy, 50)
    assert 0 <= low <= accuracy <= high <= 1
    assert low < high
    for bound in (low, high):
        error = (bound * (1 - bound) / 50) ** 0.5
        assert abs(bound - accuracy) == pytest.approx(1.96 * error, abs=1e-5 if right % 1 == 0 else 4e-3)
