"""Trials that go wrong, and searches that grow, on real Ray."""

import re
from pathlib import Path
from statistics import fmean

import pytest

from tests.study.commands import SMOKE, SWEEPS, launch


@pytest.mark.slow
def test_a_huge_rate_reads_as_diverged_everywhere_and_never_wins(tmp_path):
    study = launch(*SMOKE, "--set", "lr=3e-3,1e6", "--set", "eval_every=1", "--seeds", 1, "--no-confirm", cwd=tmp_path)
    assert [(row["lr"], row["state"]) for row in study.rows] == [(3e-3, "complete"), (1e6, "diverged")] * 3
    assert all(row["checkpoint"] is None and row["train/loss"] is None for row in study.rows[1::2])
    assert study.answer["best"]["params"]["lr"] == 3e-3
    assert "3 of 6 trials diverged" in study.verdict
    study.assert_mlflow_agrees()
    best_first = study.runs(order_by=["metrics.`val/clean_accuracy` DESC"])
    assert [run.data.tags["state"] for run in best_first[:3]] == ["complete"] * 3


@pytest.mark.slow
def test_with_no_completed_trial_there_is_json_but_no_answer(tmp_path):
    study = launch(*SMOKE, "--set", "lr=1e9", cwd=tmp_path, status=1)
    assert study.answer["best"] is None
    assert [row["state"] for row in study.rows] == ["diverged"] * 3
    assert "No answer" in Path(study.answer["report"]).read_text()


@pytest.mark.slow
def test_asking_for_more_sampled_trials_gives_new_ones(tmp_path):
    sampled = [*SMOKE, "--set", "rho=0:0.999", "--set", "baselines=none", "--no-confirm", "--trials"]
    three, six = launch(*sampled, 3, cwd=tmp_path), launch(*sampled, 6, cwd=tmp_path)
    assert six.rows[:3] == three.rows
    assert len({row["rho"] for row in six.rows}) == len(six.rows) == 6
    six.assert_mlflow_agrees()


@pytest.mark.slow
def test_faults_are_counted_and_shown_and_failed_trials_are_retried_by_the_next_launch(tmp_path):
    command, env = [SWEEPS / "faulty.py", "--seeds", 3, "--no-confirm"], {"REPAIRED": str(tmp_path / "repaired")}
    study = launch(*command, cwd=tmp_path, env=env)
    assert {(row["fault"], row["seed"]): row["state"] for row in study.rows if row["state"] != "complete"} == {
        ("crashes", 1): "failed",
        ("one-seed-diverges", 1): "diverged",
        **{("raises", seed): "failed" for seed in range(3)},
    }
    assert study.answer["best"]["params"]["fault"] == "none"
    assert re.search(
        r"4 of 12 trials failed \(\S*faulty.py, line 30: RuntimeError: a <b>planted</b> fault", study.verdict
    )
    study.assert_mlflow_agrees()

    report = Path(study.answer["report"]).read_text()
    mean = fmean(row["val/clean_accuracy"] for row in study.rows if row["fault"] == "one-seed-diverges")
    assert mean == pytest.approx(sum(r["val/clean_accuracy"] for r in study.rows[3:6] if r["seed"] != 1) / 3)
    assert "raylet" not in study.stderr
    assert re.search(f"<td>fault=one-seed-diverges</td>.*<td>{mean:.3f}</td>.*<td>2 of 3</td>", report)
    assert "faulty.py, line 32: os._exit(1) ended the worker" in report
    assert "<b>" not in report

    (tmp_path / "repaired").touch()
    retried = launch(*command, cwd=tmp_path, env=env)
    assert [row["state"] for row in retried.rows] == ["complete"] * 7 + ["diverged"] + ["complete"] * 4
    assert [record.attempts for record in retried.ledger.records] == [1, 4, 1] + [1] * 6 + [4] * 3
    retried.assert_mlflow_agrees()


@pytest.mark.slow
def test_more_seeds_and_another_axis_value_run_only_the_new_trials(tmp_path):
    first = launch(*SMOKE, "--no-confirm", "--seeds", 1, cwd=tmp_path)
    union = launch(*SMOKE, "--no-confirm", "--seeds", 2, "--set", "rho=0.9", cwd=tmp_path)
    assert union.rows[:3] == first.rows
    assert sorted((row["arm"], row["seed"]) for row in union.rows) == [
        (arm, seed) for arm in ("rho=0.5", "rho=0.9", "rho=0.95", "vae") for seed in (0, 1)
    ]
    assert {record.attempts for record in union.ledger.records} == {1}
    union.assert_mlflow_agrees()


@pytest.mark.slow
def test_packed_trials_each_keep_their_own_run_checkpoint_and_state(smoke, tmp_path):
    study = launch(
        *SMOKE, "--pack", 8, "--seeds", 3, "--set", "lr=4e-3,1e6", "--set", "sigma2=0.1", "--no-confirm", cwd=tmp_path
    )
    study.assert_mlflow_agrees()
    assert [row["state"] for row in study.rows] == [
        {4e-3: "complete", 1e6: "diverged"}[row["lr"]] for row in study.rows
    ]
    assert len(study.rows) == 18
    assert "shrunk" not in study.stderr
    assert max(r.started_ms for r in study.ledger.records[:8]) < min(r.ended_ms for r in study.ledger.records)
    packed = {row["arm"]: row["val/elbo"] for row in study.rows if (row["lr"], row["seed"]) == (4e-3, 0)}
    assert packed == pytest.approx({row["arm"]: row["val/elbo"] for row in smoke.rows[:3]}, rel=0.01)
