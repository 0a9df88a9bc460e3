import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import replay


def made_up_table(noise):
    """The best cell has a width of 64 and the fourth rate. A tanh adds 10 to every score."""
    generator = np.random.default_rng(0)
    rows = [
        {
            "width": 2 ** (width + 3),
            "activation": activation,
            "lr": 10.0 ** (rate - 5),
            "scores": offset - (width - 3) ** 2 - (rate - 3) ** 2 + generator.normal(0, noise, 4),
        }
        for width, rate in np.ndindex(6, 5)
        for activation, offset in (("relu", 0), ("tanh", 10))
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


def test_a_question_orders_its_cells_and_fixes_the_other_parameters():
    questions = replay.draw_questions({"table": made_up_table(noise=0)}, 10, seed=0)
    assert {question.scores.max() for question in questions} == {0, 10}
    for question in questions:
        regrets = question.regrets.reshape(6, 5)
        # The median cell is 5 under the best.
        assert regrets[3] == pytest.approx([1, 4 / 5, 1 / 5, 0, 1 / 5])
        assert replay.replay_even(question, rates=5, seeds=3) == (90, 0)
        assert replay.replay_even(question, rates=1, seeds=2) == (12, pytest.approx(1 / 5))


def test_a_saving_counts_the_first_trial_that_reaches_the_mean_regret():
    race = np.array([[1, 0.4, 0.2, 0.1], [1, 0.2, 0.0, 0.1]])
    assert replay.saving(race, 120, 0.15) == 40
    assert replay.saving(race, 120, 0.05) is None


def test_the_command_prints_the_savings(tmp_path):
    made_up_table(noise=0.1).to_parquet(tmp_path / "table.parquet")
    flags = ["--tables", tmp_path, "--questions", "3", "--gp-questions", "2", "--gp-trials", "11", "--json"]
    done = subprocess.run([sys.executable, Path(replay.__file__), *flags], capture_output=True, text=True, check=True)
    summary = json.loads(done.stdout)
    assert (summary["even_trials"], summary["even_regret"], summary["tpe_regret"]) == (90, 0, 0)
    assert summary["saving_over_even"] > 3
    assert summary["saving_over_tpe"] == pytest.approx(summary["saving_over_even"] * 120 / 90)
    assert set(summary["by_budget"]["10"]) == {"race", "best_even", "tpe", "gp_best_draw", "gp_leader"}
