import itertools

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from study.analysis import race_surface
from study.analysis.race_model import fit
from study.analysis.race_surface import Observations, Settings, choose_settings, condition
from tests.study.race_surfaces import accuracies, grid, lone_candidate, ranges


def trials_of(truth, seeds, noise=0.005, seed=0):
    tried = np.repeat(np.arange(len(truth)), seeds)
    return tried.tolist(), (
        np.asarray(truth)[tried] + np.random.default_rng(seed).normal(0, noise, len(tried))
    ).tolist()


def gathered(size, tried, values, roughness=0.0):
    groups = [values[tried == candidate] for candidate in range(size)]
    return Observations(
        counts=np.array([len(group) for group in groups]),
        means=np.array([group.mean() if len(group) else 0 for group in groups]),
        relative_noise=np.ones(size),
        roughness=np.zeros(size) + roughness,
        squares=sum(len(group) * group.var() for group in groups if len(group)),
        freedom=len(tried) - len(set(tried)),
    )


def prior_covariance(candidates, settings, own):
    """Entry by entry, for candidates whose first parameter is the axis."""
    covariance = np.diag(own)
    for (i, one), (j, other) in itertools.product(enumerate(candidates.coordinates), repeat=2):
        steps = np.where(candidates.categorical, one != other, one - other)
        r = np.hypot(steps[0] / settings.axis_length, np.linalg.norm(steps[1:]) / settings.nuisance_length)
        covariance[i, j] += race_surface.LEVEL_VARIANCE + (1 + 5**0.5 * r + 5 * r * r / 3) * np.exp(-(5**0.5) * r)
    return covariance


@pytest.mark.parametrize("categorical_axis", [False, True])
def test_the_posterior_is_that_of_a_gaussian_process_on_the_single_trials(categorical_axis):
    candidates, generator = grid(4, 3, 2, categorical_axis=categorical_axis), np.random.default_rng(0)
    tried, values, roughness = generator.integers(24, size=30), generator.normal(size=30), generator.random(24)
    observed, settings = gathered(24, tried, values, roughness), Settings(0.5, 0.8, noise=0.12, scale=2.5)
    surface = condition(candidates, observed, settings)

    prior = 2.5 * prior_covariance(candidates, settings, race_surface.OWN_VARIANCE * 0.12 + roughness)
    weights = prior[:, tried] @ np.linalg.inv(prior[np.ix_(tried, tried)] + 2.5 * 0.12 * np.eye(30))
    level = observed.means[observed.counts > 0].mean()
    covariance = prior - weights @ prior[tried]
    assert surface.mean == pytest.approx(level + weights @ (values - level), abs=1e-6)
    assert surface.variance == pytest.approx(covariance.diagonal(), abs=1e-6)
    assert np.array([surface.covariance_with(row) for row in range(24)]) == pytest.approx(covariance, abs=1e-6)


@pytest.mark.parametrize("noise", [0.003, 0.03, 0.3])
def test_the_settings_have_the_best_likelihood_of_the_single_trials(noise):
    candidates, generator = grid(5, 4), np.random.default_rng(1)
    tried = generator.integers(20, size=30)
    values = accuracies("smooth", candidates, generator)[tried] + generator.normal(0, noise, 30)
    observed = gathered(20, tried, values)
    centred = values - observed.means[observed.counts > 0].mean()

    likelihoods = {}
    for choice in itertools.product(race_surface.AXIS_LENGTHS, race_surface.NUISANCE_LENGTHS, race_surface.NOISES):
        prior = prior_covariance(candidates, Settings(*choice, 1), np.full(20, race_surface.OWN_VARIANCE * choice[2]))
        covariance = prior[np.ix_(tried, tried)] + choice[2] * np.eye(30)
        scale = centred @ np.linalg.solve(covariance, centred) / 30
        likelihoods[*choice, scale] = multivariate_normal(cov=scale * covariance).logpdf(centred)
    chosen = choose_settings(candidates, observed)
    best = max(likelihoods, key=likelihoods.get)
    assert (chosen.axis_length, chosen.nuisance_length, chosen.noise, chosen.scale) == pytest.approx(best, rel=1e-4)


def test_thousands_of_trials_all_count_though_few_anchors_carry_them():
    candidates, generator = ranges(4000, 3), np.random.default_rng(0)
    truth, tried = accuracies("smooth", candidates, generator), generator.integers(4000, size=2000)
    merits = truth[tried] + generator.normal(0, 0.02, 2000)
    posterior, early = fit(candidates, tried, merits), fit(candidates, tried[:160], merits[:160])
    assert posterior.surface.factor.shape == (4000, race_surface.MOST_ANCHORS)
    assert np.abs(posterior.mean - truth).mean() < 0.7 * np.abs(early.mean - truth).mean()
    assert truth[posterior.leader] > truth.max() - 0.005


def test_poor_arms_keep_their_own_means():
    truth = [0.04, 0.1, 0.3, 0.42, 0.44, 0.45, 0.43]
    posterior = fit(grid(7), *trials_of(truth, seeds=3))
    assert posterior.mean == pytest.approx(truth, abs=0.015)
    assert (np.abs(posterior.mean - truth) < 3 * posterior.deviation).all()
    assert posterior.deviation.max() < 0.03


@pytest.mark.parametrize(("factor", "shift"), [(1000, 0), (1e-4, 0), (1, -50)])
def test_the_units_of_the_merits_do_not_matter(factor, shift):
    candidates = grid(5, 3)
    tried, merits = trials_of(accuracies("smooth", candidates, np.random.default_rng(0)), seeds=2)
    plain, scaled = fit(candidates, tried, merits), fit(candidates, tried, np.array(merits) * factor + shift)
    assert scaled.mean == pytest.approx(plain.mean * factor + shift)
    assert scaled.deviation == pytest.approx(plain.deviation * factor)


@pytest.mark.parametrize("failure", [-np.inf, np.nan])
@pytest.mark.parametrize("shift", [0, -2])
def test_a_failed_seed_costs_its_candidate_the_lead_and_leaves_the_others_resolved(failure, shift):
    tried, merits = trials_of(np.array([0.80, 0.83, 0.86, 0.90, 0.88, 0.84]) + shift, seeds=5)
    assert fit(grid(6), tried, merits).leader == 3
    posterior = fit(grid(6), [*tried, 3], [*merits, failure])
    assert posterior.leader == 4
    assert posterior.mean[3] <= shift + 0.76
    assert posterior.mean[4] == pytest.approx(shift + 0.88, abs=0.01)
    assert posterior.deviation[4] < 0.005


def test_a_candidate_whose_every_seed_failed_does_not_lead_one_that_scored_zero():
    assert fit(grid(2), [0, 1], [-np.inf, 0.0]).leader == 1


def test_a_race_in_which_everything_failed_is_not_settled():
    posterior = fit(grid(3), [0, 1, 2] * 4, [-np.inf] * 12)
    assert not posterior.is_settled(0.01)
    assert posterior.ties(0.01) == []
    assert np.isfinite(posterior.mean).all() and np.isfinite(posterior.deviation).all()


def test_equal_merits_settle_as_ties():
    posterior = fit(grid(3), [0, 1, 2] * 3, [0.9] * 9)
    assert posterior.is_settled(0.01)
    assert sorted([posterior.leader, *posterior.ties(0.01)]) == [0, 1, 2]


def test_a_lone_candidate_is_settled_by_one_trial():
    posterior = fit(lone_candidate(), [0], [0.4])
    assert posterior.mean == pytest.approx([0.4])
    assert posterior.is_settled(0.01)
    assert (posterior.ties(0.01), posterior.unresolved(0.01), posterior.trials_to_settle(0.01)) == ([], [], 0)


def test_an_arm_that_was_barely_sampled_is_unresolved_and_not_tied():
    candidates = grid(5, categorical_axis=True)
    posterior = fit(candidates, *trials_of([0.9, 0.895, 0.893, 0.7, 0.7], seeds=[12, 12, 1, 6, 0]))
    assert posterior.leader == 0
    assert posterior.ties(0.01) == [1]
    assert posterior.unresolved(0.01) == [2, 4]
    assert not posterior.is_settled(0.01)


def test_nothing_is_settled_before_the_noise_has_been_measured():
    assert not fit(grid(3), [0, 1, 2], [0.2, 0.5, 0.9]).is_settled(0.5)


def test_an_untuned_nuisance_leaves_a_single_arm_unsettled():
    assert not fit(grid(1, 8), *trials_of([0.5, 0.6], seeds=6)).is_settled(0.01)


def test_a_masked_candidate_neither_leads_nor_keeps_the_race_open():
    tried, merits = trials_of([0.6, 0.7, 0.8, 0.9], seeds=4)
    posterior = fit(grid(4), tried, merits, may_lead=np.array([True, True, True, False]))
    assert posterior.leader == 2
    assert posterior.is_settled(0.01)
    assert posterior.ties(0.01) == posterior.unresolved(0.01) == []
    assert not fit(grid(4), tried, merits, may_lead=np.zeros(4, dtype=bool)).is_settled(0.01)


def test_a_finer_tolerance_needs_more_trials():
    truth = [0.8] * 4
    posterior = fit(grid(4), *trials_of(truth, seeds=6, noise=0.02))
    assert 0 == posterior.trials_to_settle(0.2) < posterior.trials_to_settle(0.01) < posterior.trials_to_settle(0.005)
