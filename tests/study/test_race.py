"""A race through the command that users type."""

from collections import Counter

from tests.study.commands import SMOKE, launch


def test_a_race_ends_in_a_confirmed_answer_and_a_larger_budget_extends_it(tmp_path):
    asked = [*SMOKE, "--set", "lr=2e-3:8e-3:log", "--audit-size", "0"]
    first = launch(*asked, "--budget", "8", cwd=tmp_path)
    searched = [row for row in first.rows if row["stage"] == "search"]
    counts = Counter(row["arm"] for row in searched)
    assert counts.total() == 8
    assert counts["vae"] == max(counts.values())
    assert first.answer["best"]["stage"] == "confirm"
    assert first.answer["settled"] is False
    assert "The race spent its budget unsettled, after 8 trials" in first.verdict
    assert "estimate, ±2 s.d." in (first.folder / "figures/validation-robust-accuracy-against-rho.svg").read_text()

    longer = launch(*asked, "--budget", "12", "--no-confirm", "--pack", "2", cwd=tmp_path)
    assert sum(row["stage"] == "search" for row in longer.rows) == 12
    assert [record.attempts for record in longer.ledger.records] == [1] * len(longer.rows)
    assert len(longer.runs()) == len(longer.rows) + 1
