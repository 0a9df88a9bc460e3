"""The winner beside raw pixels, and beside a baseline at equal clean accuracy."""

import pytest

from study.analysis.frontier import Accuracies, EqualCleanMargin, Frontier
from study.analysis.verdict import judge
from tests.study.analysis.tables import table

PATH = [Accuracies(0.9, 0.2), Accuracies(0.8, 0.4), Accuracies(0.7, 0.3)]


@pytest.mark.parametrize(("clean", "robust"), [(0.9, 0.2), (0.85, 0.3), (0.8, 0.4), (0.72, 0.4)])
def test_a_frontier_gives_the_most_robustness_at_this_clean_accuracy_or_more(clean, robust):
    assert Frontier(PATH[0], PATH).robust_at(clean) == pytest.approx(robust)


def test_a_side_that_gave_up_clean_accuracy_is_met_there():
    level = EqualCleanMargin.between(Frontier(Accuracies(0.8, 0.35), []), Frontier(PATH[0], PATH))
    assert (level.clean_accuracy, level.margin) == (0.8, pytest.approx(-0.05))


@pytest.mark.parametrize(
    ("pixels", "said"),
    [
        (0.6, "It does not beat raw pixels: -10.0 points"),
        (0.48, "It is not shown to beat raw pixels: +2.0 points"),
        (0.3, "It beats raw pixels: +20.0 points"),
    ],
)
def test_the_verdict_says_plainly_how_the_winner_stands_to_raw_pixels(pixels, said):
    def scores(clean, robust):
        return {"test/clean_accuracy": clean, "test/robust_accuracy": robust}

    references = {"pixels": scores(0.97, pixels), "commonest": scores(0.1, 0.1)}
    search, confirm = {"rho=1": [0.5], "vae": [0.1]}, {"rho=1": [0.49, 0.5, 0.51], "vae": [0.1, 0.12, 0.1]}
    verdict = judge(table(search, confirm, references=references))
    assert said in str(verdict)
    assert verdict.references["pixels"] == {"clean_accuracy": 0.97, "robust_accuracy": pixels}
