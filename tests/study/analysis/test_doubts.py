"""Each doubt comes when it should, with a command that would settle it."""

from dataclasses import replace

import pytest

from study.analysis.definition import Dimension
from study.analysis.verdict import judge
from tests.study.analysis.tables import table

LAUNCH = "python -m study.launch 'my sweep.py'"


def remedy(made, words):
    return next((doubt.command.removeprefix(LAUNCH) for doubt in judge(made).doubts if words in doubt.sentence), None)


@pytest.mark.parametrize(
    ("values", "best", "limits", "wider"),
    [
        ([0.1, 1.0, 10.0], 10, {}, "100"),
        ([0.1, 1.0, 10.0], 0.1, {}, "0.01"),
        ([0.1, 1.0, 10.0], 1, {}, None),
        ([1.0, 2.0, 3.0], 3, {}, "4"),
        ([0.5, 0.9, 0.99], 0.99, {"most": 0.999}, "0.999"),
        ([0.5, 0.9, 0.999], 0.999, {"most": 0.999}, None),
        ([0.0, 0.1], 0, {"least": 0}, None),
        ([3.0], 3, {}, None),
    ],
)
def test_a_winner_at_the_end_of_a_list_that_could_be_longer(values, best, limits, wider):
    space = {"rho": Dimension(values=values, low=values[0], high=values[-1], **limits)}
    made = table({f"rho={value}": [0.9 if value == best else 0.1] for value in values}, space=space)
    assert remedy(made, "may lie beyond") == (wider and f" --set lr=0.1 --set rho={wider}")


@pytest.mark.parametrize(("best", "wider"), [(0.9, " --set lr=0.1 --set rho=0.01:100:log --trials 2"), (0.5, None)])
def test_the_end_of_a_range_is_measured_on_its_own_scale(best, wider):
    space = {"rho": Dimension(values=[], low=0.01, high=1.0, log=True)}
    assert remedy(table({f"rho={best}": [0.9]}, space=space, sampled=True), "may lie beyond") == wider


def test_a_wider_nuisance_needs_a_study_of_its_own():
    made = table({"rho=1": [0.9]}, space={"lr": Dimension(values=[0.01, 0.1], low=0.01, high=0.1)})
    made.rows[0].update(lr=0.1, configuration="rho=1 lr=0.1", varied=["rho", "lr"])
    assert remedy(made, "lr=0.1 is at the high end") == " --set lr=0.01,0.1,1 --name s-lr-1"


@pytest.mark.parametrize(
    ("metric", "curve", "words"),
    [
        ("train/loss", [9, 8, 7, 6, 5, 4, 3, 2], "training loss was still falling"),
        ("train/loss", [9, 4, 3, 2.5, 2.2, 2.1, 2, 2], None),
        ("val/robust_accuracy", [0.1, 0.3, 0.4, 0.5], "validation score was still rising"),
        ("val/robust_accuracy", [0.1, 0.49, 0.51, 0.5], None),
        ("val/robust_accuracy", [0.1, 0.7, 0.6, 0.5], "peaked at 0.700 and fell to 0.500"),
    ],
)
def test_curves_that_have_not_settled(metric, curve, words):
    made = replace(table({"rho=1": [0.5]}), points={0: [(n + 1, 0, {metric: value}) for n, value in enumerate(curve)]})
    assert [words in doubt.sentence for doubt in judge(made).doubts[1:]] == [True] * bool(words)
    assert remedy(made, "still") in (None, " --set lr=0.1 --set epochs=16 --name s-epochs-16")


def test_a_jump_between_phases_is_no_trend():
    losses = [(0, 9), (0, 9), (0, 9), (0, 9), (0, 9), (0, 9), (1, 2), (1, 2)]
    points = {0: [(n + 1, 0, {"train/phase": phase, "train/loss": loss}) for n, (phase, loss) in enumerate(losses)]}
    assert remedy(replace(table({"rho=1": [0.5]}), points=points), "still") is None


def test_divergence_counts_only_beside_the_winner():
    def scores(*arms):
        return table({f"rho={n}": [score, 0.1] for n, score in enumerate(arms)})

    assert remedy(scores(0.2, 0.9, "diverged"), "beside divergence (rho=2)") == " --set lr=0.1 --seeds 4"
    assert remedy(scores(0.9, 0.2, "diverged"), "beside divergence") is None


def test_too_few_seeds():
    search = {"rho=1": [0.5], "vae": [0.1]}
    assert (
        remedy(table(search, {"rho=1": [0.5, 0.6], "vae": [0.1, 0.7]}), "go unseen")
        == " --set lr=0.1 --confirm-seeds 4"
    )
    assert remedy(table(search, {"rho=1": [0.5, 0.51], "vae": [0.1, 0.1]}), "go unseen") is None
    assert remedy(table(search, options={"sweep": "my sweep.py", "no_confirm": True}), "unconfirmed") == ""


def test_a_failure_names_the_users_own_line():
    made = table({"rho=1": ["failed"]})
    made.rows[0]["error"] = (
        'Traceback (most recent call last):\n  File "/home/my sweep.py", line 12, in loss\n    a @ b\n'
        '  File "/torch/x.py", line 99, in f\n    g()\nRuntimeError: shapes differ\nMore advice.\n'
    )
    assert "(my sweep.py, line 12: RuntimeError: shapes differ)" in str(judge(made))
