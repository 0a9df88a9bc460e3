"""An even grid and one look over seeds, selection included, on simulated studies whose truth is known."""

import math

import numpy as np
import pytest

from study.analysis.looks import Look
from study.analysis.ranking import finalists, standings
from study.analysis.verdict import judge
from tests.study.analysis.tables import table
from trainables.objective import ROBUST_ACCURACY

STUDIES = 1000
SLACK = 2 * math.sqrt(0.05 * 0.95 / STUDIES)


def simulate(random, truth, confirm_seeds, every_arm=False):
    """A seed moves all arms alike, each trial has noise of its own, and accuracies count whole images."""

    def scores(arms, seeds):
        luck = random.normal(0, 0.03, seeds)
        return {arm: ((truth[arm] + luck + random.normal(0, 0.02, seeds)) * 500).round() / 500 for arm in arms}

    search = scores(truth, 2)
    chosen = finalists(standings(table(search).rows, ROBUST_ACCURACY), every_arm)
    confirm = scores([arm.arm for arm in chosen], confirm_seeds)
    return judge(table(search, confirm, confirm_all=every_arm, look=Look(covers_images=False))).margins


@pytest.mark.parametrize(("baselines", "seeds", "every_arm"), [(1, 3, False), (3, 2, False), (1, 5, True)])
def test_where_no_arm_differs_a_margin_is_claimed_once_in_twenty_studies(baselines, seeds, every_arm):
    random = np.random.default_rng(0)
    truth = dict.fromkeys([*(f"rho={n}" for n in range(7)), *"abc"[:baselines]], 0.5)
    claims = [any(not m.low <= 0 <= m.high for m in simulate(random, truth, seeds, every_arm)) for _ in range(STUDIES)]
    assert 0.01 < np.mean(claims) < 0.05 + SLACK


def test_the_interval_covers_the_chosen_arms_true_margin_at_its_stated_rate():
    random = np.random.default_rng(1)
    truth = {f"rho={n}": 0.5 + 0.005 * n for n in range(7)} | {"vae": 0.4}
    margins = [margin for _ in range(STUDIES) for margin in simulate(random, truth, 3)]
    assert len({margin.arm for margin in margins}) > 3
    assert np.mean([m.low <= truth[m.arm] - 0.4 <= m.high for m in margins]) == pytest.approx(0.95, abs=SLACK)
