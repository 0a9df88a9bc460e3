"""The race, the planned looks and later extensions, on simulated studies whose truth is known.

`make soak` runs the larger counts and prints the figures that docs/evidence.md gives.
"""

import math
import shutil
from functools import cache

import numpy as np
import pytest
from scipy.special import ndtri

from search_spaces.catalogue import find_sweep
from study.analysis.race import tolerance
from study.planning.planner import make_plan
from tests.study.made_up import Launcher, ending
from trainables.objective import ROBUST_ACCURACY
from trainables.per_image import to_text

IMAGES = 500
SPACE = ["rho=0.5,0.8,0.9,0.95,0.975,0.99", "lr=1e-3:1e-2:log", "sigma2=0.1"]
COUNTS = [pytest.param(40, marks=pytest.mark.slow), pytest.param(600, marks=pytest.mark.soak)]


def flat(params):
    return 0.5


def peaked(params):
    """The best is 0.5. The baseline's is 0.45, which takes a few looks to tell from it."""
    coupling = 0.03 * math.log((1 - params["rho"]) / 0.03) ** 2 if "rho" in params else 0.05
    return 0.5 - coupling - 0.05 * math.log(params["lr"] / 0.004) ** 2


class World:
    """One study's luck. Test images are hard for all arms, for one arm, or for one trial; seeds are lucky likewise."""

    def __init__(self, truth, number, seed_deviation):
        self.truth, self.seed_deviation, self.random = truth, seed_deviation, np.random.default_rng(number)
        self.difficulty = cache(lambda arm: self.random.normal(size=IMAGES))
        self.luck = cache(lambda seed: self.random.normal())

    def update(self, trial, slot):
        luck = (self.luck(slot.seed) + self.random.normal()) / 2**0.5
        accuracy = self.truth(slot.configuration.params) + self.seed_deviation * luck
        update = ending(trial, accuracy)
        if slot.stage == "confirm":
            hardness = 3 * self.difficulty(None) + self.difficulty(slot.configuration.arm)
            right = (hardness + self.random.normal(size=IMAGES)) / 11**0.5 < ndtri(accuracy)
            update.points[-1].metrics["test/robust_accuracy"] = right.mean()
            update.per_image = {"test/robust_accuracy": to_text(right)}
        return update


@cache
def plan(budget, confirm_seeds=None):
    return make_plan(*find_sweep("sweep_rho"), typed=SPACE, budget=str(budget), confirm_seeds=confirm_seeds)


def verdicts(store, world, plans):
    go = Launcher(store, world.update)
    shutil.rmtree(go.folder, ignore_errors=True)
    for each in plans:
        go.run(each, go.folder, lambda slot: slot)
        yield go.judged()


def slack(share, studies):
    return 2 * math.sqrt(share * (1 - share) / studies)


@pytest.mark.parametrize("studies", COUNTS)
def test_with_no_effect_at_most_one_study_in_twenty_ever_claims_one(tmp_path, studies):
    """The user takes the planned looks, doubles the seeds, and then extends the race, which may open a new round."""
    plans, claimed = [plan(14), plan(14, confirm_seeds=24), plan(20)], []
    for number in range(studies):
        found = list(verdicts(tmp_path, World(flat, number, 0.03), plans))
        assert [len(verdict.confirmed[0].rows) for verdict in found][1] == 24
        claimed.append(any(not m.low <= 0 <= m.high for verdict in found for m in verdict.margins))
    print(f"\n{sum(claimed)} of {studies} studies make a false claim")
    assert np.mean(claimed) <= 0.05 + slack(0.05, studies)


@pytest.mark.parametrize("studies", COUNTS)
def test_intervals_cover_and_a_settled_winner_is_within_the_tolerance(tmp_path, studies):
    best = max(peaked({"rho": rho, "lr": rate}) for rho in (0.95, 0.975) for rate in np.geomspace(1e-3, 1e-2, 9))
    covered, found, close, seeds = [], [], [], []
    for number in range(studies):
        (verdict,) = verdicts(tmp_path, World(peaked, number, 0.005 * 2 ** (number % 3)), [plan(60)])
        (margin,), winner, baseline = verdict.margins, verdict.best, verdict.other_sides[0]
        true_margin = peaked(winner) - peaked({"lr": baseline["lr"]})
        covered.append(margin.low <= true_margin <= margin.high)
        found.append(margin.low > 0)
        seeds.append(len(verdict.confirmed[0].rows))
        if verdict.settled:
            close.append(best - peaked(winner) <= tolerance(ROBUST_ACCURACY))
    print(f"\nof {studies}: {sum(covered)} cover, {sum(found)} find the margin, on {np.mean(seeds):.1f} seeds")
    print(f"{sum(close)} of {len(close)} settled winners are within the tolerance")
    assert set(seeds) == {3, 6, 12}
    assert len(close) > studies / 5
    assert np.mean(covered) >= 0.94 - slack(0.94, studies)
    assert np.mean(close) >= 0.9 - slack(0.9, len(close))
