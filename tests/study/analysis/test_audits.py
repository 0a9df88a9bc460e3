"""What the verdict says of the audits of both sides of a claim."""

from dataclasses import asdict, replace

from study.analysis.audits import Audit
from study.analysis.masking import Check
from study.analysis.verdict import judge
from tests.study.analysis.tables import table

SEARCH = {"rho=1": [0.5, 0.52], "rho=2": [0.3, 0.31], "vae": [0.2, 0.21]}
CONFIRM = {"rho=1": [0.5, 0.51, 0.52], "rho=2": [0.3, 0.31, 0.32], "vae": [0.2, 0.21, 0.22]}


def audit(row, worst_case, *checks):
    accuracies = {"clean": 0.9, "pgd": 0.5}
    empty = {"settings": {}, "warnings": [], "radii": [], "curves": {}, "examples": {}}
    found = {"accuracies": accuracies, "worst_case": worst_case, "checks": [asdict(check) for check in checks]}
    return Audit(trial=row["trial"], images=500, eps=0.1, **found, **empty)


def said(ours=(0.45,), theirs=(0.15,)):
    made = table(SEARCH, CONFIRM)
    for number, row in enumerate(made.rows):
        row["trial"] = number
    unaudited = judge(made)
    (baseline,) = unaudited.other_sides
    assert baseline["arm"] == "vae"
    audits = [audit(unaudited.best, *ours), audit(baseline, *theirs)]
    return " ".join(judge(replace(made, about=replace(made.about, audits=audits))).sentences)


def test_both_sides_have_their_worst_case():
    text = said()
    assert "worst case 0.450" in text
    assert "The same audit of vae: clean 0.900, PGD 0.500, worst case 0.150." in text
    assert "bear out" not in text


def test_a_small_lead_passes_with_a_sentence():
    text = said(ours=(0.45, Check("square", True, "square leaves 0.470 and strong PGD 0.500", is_remark=True)))
    assert "it passes the masking checks. PGD is not the strongest attack on it (square leaves 0.470" in text


def test_a_masked_baseline_is_called_so_and_one_without_robustness_is_not():
    assert "It hides its gradients (planted)" in said(theirs=(0, Check("gradients", False, "planted")))
    assert "hides" not in said(theirs=(0, Check("nothing left", False, "planted")))


def test_a_margin_that_the_worst_cases_reverse_is_called_so():
    assert "do not bear out the margin of rho=1 over vae: in the worst case it is -5.0 points" in said(ours=(0.1,))
