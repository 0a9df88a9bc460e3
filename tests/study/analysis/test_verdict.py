"""The rules of evidence, on made-up tables."""

import math
from dataclasses import replace

import pytest
from scipy import stats

from study.analysis.verdict import judge
from tests.study.analysis.tables import table
from trainables.objective import ELBO, Objective


def words(*args):
    return " ".join(judge(table(*args)).sentences)


SEARCH = {"rho=1": [0.5, 0.52], "vae": [0.1, 0.1]}


def test_a_diverged_seed_counts_as_zero():
    verdict = judge(table({"rho=1": [0.9, 0.9, "diverged"], "rho=2": [0.7, 0.7, 0.7]}))
    assert verdict.best["arm"] == "rho=2"


def test_a_wholly_diverged_configuration_never_wins():
    assert judge(table({"rho=1": ["diverged"], "rho=2": [0.01]})).best["arm"] == "rho=2"
    assert judge(table({"rho=1": ["diverged"], "vae": [0.5]})).best is None


def test_zero_in_every_arm_is_no_answer_and_the_advice_is_a_smaller_radius():
    verdict = judge(table({"rho=1": [0.0, 0.0], "rho=2": [0.0, "diverged"], "vae": [0.02, 0.0]}))
    assert (verdict.best, verdict.scores) == (None, {})
    assert verdict.findings[0].startswith("No answer: every arm on the axis has a robust accuracy of 0 at eps 0.1")
    assert verdict.doubts[0].command.endswith("--set eps=0.025 --name s-eps-0.025")


def test_a_seed_at_chance_keeps_its_configuration_from_winning():
    assert judge(table({"rho=1": ["chance", 0.09], "rho=2": [0.01, 0.02]})).best["arm"] == "rho=2"
    assert "commonest class scores 0.100" in words({"rho=1": ["chance"], "vae": [0.1]})
    assert judge(table(SEARCH, {"rho=1": ["chance", "chance", 0.5], "vae": [0.0] * 3})).best is None


def test_a_confirm_seed_at_chance_is_never_the_checkpoint_and_makes_no_claim_for_its_side():
    verdict = judge(table(SEARCH, {"rho=1": ["chance", 0.09, 0.095], "vae": [0.0] * 3}))
    assert (verdict.best["seed"], verdict.margins) == (2, [])
    assert "because for rho=1, 1 of 3 seeds ended at chance" in str(verdict)


@pytest.mark.parametrize(
    ("baseline", "finding"),
    [([0.1, 0.12, 0.1], "better, +40"), ([0.3, 0.7, 0.4], "no effect found"), ([0.9, 0.9, 0.93], "worse, -40")],
)
def test_the_claim_follows_the_interval(baseline, finding):
    assert finding in words(SEARCH, {"rho=1": [0.5, 0.51, 0.52], "vae": baseline})


def test_one_confirm_seed_makes_no_claim():
    verdict = judge(table(SEARCH, {"rho=1": [0.9], "vae": [0.1]}))
    assert verdict.margins == []
    assert "no interval and no claim" in " ".join(verdict.sentences)


@pytest.mark.parametrize("crashed", ["rho=1", "vae"])
def test_a_crashed_confirm_seed_allows_no_claim_either_way(crashed):
    confirm = {"rho=1": [0.5, 0.51, 0.5, 0.5], "vae": [0.1, 0.1, 0.11, 0.1]}
    confirm[crashed][3] = "failed"
    verdict = judge(table(SEARCH, confirm))
    assert verdict.margins == []
    assert f"no claim, because for {crashed}, 1 of 4 seeds failed" in str(verdict)
    assert verdict.scores["test/robust_accuracy"] == pytest.approx(0.3775 if crashed == "rho=1" else 0.5025)


def test_one_baselines_crash_narrows_no_interval_against_another():
    def interval(other):
        confirm = {"rho=1": [0.5, 0.55, 0.52], "vae": [0.1, 0.1, 0.11], "other": other}
        margin = judge(table(SEARCH | {"other": [0.4, 0.4]}, confirm)).margins[0]
        return margin.low, margin.high

    assert interval([0.5, "failed", 0.4]) == interval([0.5, 0.6, 0.4])


@pytest.mark.parametrize(("survivor", "claimed"), [(0.3, False), ("failed", False), (0.05, True)])
def test_a_crash_that_may_have_kept_a_baseline_from_its_best_allows_no_claim_against_it(survivor, claimed):
    made = table(SEARCH | {"vae": [0.2, 0.2], "b": [survivor, "failed"]}, {"rho=1": [0.5] * 3, "vae": [0.2] * 3})
    for row in made.rows[4:6]:
        row.update(arm="vae", configuration="vae lr=1")
    assert bool(judge(made).margins) == claimed
    assert ("vae was not fully tuned" in str(judge(made))) != claimed


def test_the_winners_diverged_confirm_seed_counts_against_it_and_is_said_beside_its_score():
    verdict = judge(table(SEARCH, {"rho=1": [0.6, 0.6, "diverged"], "vae": [0.1, 0.1, 0.1]}))
    assert verdict.margins[0].mean == pytest.approx(0.3)
    assert "robust accuracy 0.400 (PGD, eps 0.1, 20 steps); 1 of 3 seeds diverged" in verdict.findings[1]
    assert "In the confirm stage 1 of 3 seeds diverged, so it may not be stable." in verdict.sentences


def test_the_best_trial_is_a_confirm_trial_chosen_on_validation():
    made = table(SEARCH, {"rho=1": [0.4, 0.45, 0.3], "vae": [0.1, 0.1, 0.1]})
    made.rows[6]["test/robust_accuracy"] = 0.99
    assert judge(made).best is made.rows[5]


def test_a_baseline_ahead_on_validation_is_said_so():
    assert "no value on the axis scores above vae" in words({"rho=1": [0.2], "vae": [0.3]})


def test_ties_and_mixed_precision_are_named():
    made = table({"rho=1": [0.5, 0.52, 0.5], "rho=2": [0.51, 0.49, 0.5], "rho=3": [0.1, 0.1, 0.11]})
    made.rows[0]["precision"] = "fp32"
    text = " ".join(judge(made).sentences)
    assert "ties on validation with rho=2;" in text
    assert "mixes precisions: bf16, fp32" in text


def by_elbo(search, confirm=None, objective=ELBO, error=3):
    made = table(search, confirm, objective)
    for row in made.rows:
        for split in ("val", "test"):
            row[f"{split}/elbo"] = row.pop(f"{split}/robust_accuracy", None)
            row |= {f"{split}/clean_accuracy": 0.9, f"{split}/collapse_percent": 25, f"{split}/elbo_error": error}
            if objective.attacked:
                row[f"{split}/robust_accuracy"] = 0.5
    return judge(made)


def test_under_the_elbo_one_diverged_seed_disqualifies_its_configuration():
    assert by_elbo({"rho=1": [-5, "diverged"], "rho=2": [-900, -900]}).best["arm"] == "rho=2"
    assert by_elbo({"rho=1": [-5, "diverged"]}).best is None
    for confirm in ({"rho=1": [-5, "diverged"], "vae": [-9, -9]}, {"rho=1": [-5, -5], "vae": [-9, "diverged"]}):
        verdict = by_elbo(SEARCH, confirm)
        assert verdict.margins == []
        assert "inf" not in str(verdict.scores) + " ".join(verdict.sentences)


def test_an_elbo_verdict_is_in_nats_and_claims_no_robustness():
    text = " ".join(by_elbo(SEARCH, {"rho=1": [-1000, -1001, -1002], "vae": [-1010, -1012, -1011]}).sentences)
    assert "ELBO -1001.0 nats (logit pixels), 25% of latents collapsed" in text
    half = math.hypot(stats.t.isf(0.025, 2) / 3**0.5, stats.t.isf(0.025, 499) * 3 * 2**0.5)
    assert f"better, +10.0 nats (95% interval +{10 - half:.1f} to +{10 + half:.1f})" in text
    assert "robust" not in text


def test_a_comparison_sets_every_arm_against_the_baseline():
    confirm = {"rho=1": [0.5, 0.52, 0.51], "rho=2": [0.1, 0.3, 0.0], "vae": [0.1, 0.1, 0.1]}
    made = table(SEARCH | {"rho=2": [0.2, 0.2]}, confirm)
    assert [margin.arm for margin in judge(made).margins] == ["rho=1"]
    margins = judge(replace(made, about=replace(made.about, confirm_all=True))).margins
    assert [(margin.arm, margin.low > 0) for margin in margins] == [("rho=1", True), ("rho=2", False)]
    assert margins[0].low < judge(made).margins[0].low, "two claims share the 5%"


def test_an_objective_that_is_minimised_turns_the_winner_and_the_claim_round():
    lowest = Objective(("-elbo",))
    search = {"rho=1": [5, 5.1], "rho=2": [9, 9.1], "rho=3": [1, "diverged"], "vae": [7, 7]}
    verdict = by_elbo(search, {"rho=1": [5, 5.1, 5], "vae": [7, 7, 7.1]}, lowest, error=0.1)
    assert verdict.best["arm"] == "rho=1"
    assert "better, -2" in str(verdict)
    assert "ties" not in str(verdict)
