"""`--prune`."""

from pathlib import Path

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from search_spaces.catalogue import find_sweep
from study.planning.planner import make_plan
from study.scheduling.outline import outline
from study.scheduling.schedule import Schedule
from study.storage.ledger import Ledger
from tests.study.commands import SMOKE, launch
from trainables.method import METHODS
from trainables.training.messages import Assignment
from trainables.training.trial import Trial


@pytest.mark.parametrize("pack", [pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.soak)])
def test_hopeless_points_read_as_pruned_everywhere_and_never_compete(tmp_path, pack):
    # One worker runs lists in order, so each arm's two sound widths finish before the one that is too small is judged.
    settings = [
        f"--set={text}" for text in ("encoder=48,64,8x1", "epochs=4", "rho=0.5", "eps=0.02", "lr=4e-3", "sigma2=0.1")
    ]
    command = [*SMOKE, *settings, "--no-confirm", "--pack", pack, "--seeds"]
    study = launch(*command, 4, "--prune", cwd=tmp_path, env={"LOKY_MAX_CPU_COUNT": "1"})
    study.assert_mlflow_agrees()
    assert all(row["state"] == "complete" for row in study.rows if row["encoder"] != "8x1")
    assert {row["arm"] for row in study.rows if row["state"] == "pruned" and not row["seed"]} == {"rho=0.5", "vae"}
    pruned = [record for record in study.ledger.records if record.state == "pruned"]
    assert [len(record.curve) for record in pruned] == ([1] * pack + [0] * (4 - pack)) * 2, "later seeds never start"
    assert all(study.rows[record.trial]["val/robust_accuracy"] is None for record in pruned)
    assert "Pruning ended 2 configurations" in study.verdict
    report = Path(study.answer["report"]).read_text()
    assert "<td>rho=0.5 encoder=8x1</td>" not in report
    assert "robust against clean accuracy" in report

    def optuna_states():
        storage = JournalStorage(JournalFileBackend(str(study.folder / "optuna.journal")))
        return [trial.state.name for trial in optuna.load_study(study_name="sweep_rho-smoke", storage=storage).trials]

    assert optuna_states() == ["COMPLETE", "COMPLETE", "PRUNED"]
    assert [row["state"] for row in launch(*command, 5, cwd=tmp_path).rows[24:]] == [
        "complete",
        "complete",
        "pruned",
    ] * 2
    assert optuna_states() == ["COMPLETE", "COMPLETE", "PRUNED"]


@pytest.mark.parametrize(
    ("sweep", "typed", "trials", "cause"),
    [
        ("sweep_rho", [], None, "a race spends little"),
        ("sweep_rho", [], 2, "2 configurations of an arm must finish first"),
        ("sweep_rho", ["rho=0.1:0.9"], 2, "2 configurations of an arm must finish first"),
        ("sweep_rho", ["epochs=1"], 3, "trials are scored at a quarter and a half"),
        ("sweep_gamma", ["epochs=8", "lr_warmup=0.4"], 3, "trials are scored at a quarter and a half"),
        ("sweep_rho", [], 3, None),
    ],
)
def test_a_launch_says_when_it_cannot_fire(tmp_path, sweep, typed, trials, cause):
    plan = make_plan(*find_sweep(sweep), scale="smoke", typed=typed, trials=trials, prune=True)
    schedule = Schedule(plan, Ledger(tmp_path))
    assert schedule.search.prunes == (cause is None)
    assert (f"cannot fire: {cause or ''}" in outline(schedule, "")) == (cause is not None)


def trial(digits, method, prunable=True, **params):
    return Trial(Assignment(trial=0, method=method, params=params, seed=0, prunable=prunable), METHODS, digits)


@pytest.mark.parametrize(
    ("method", "params", "epochs"),
    [
        ("vae", {"epochs": 20}, [5, 10]),
        ("vae", {"epochs": 20, "kl_warmup": 4.0}, [10]),
        ("vae", {"epochs": 1}, []),
        ("avae_ss", {"epochs": 20, "post_epochs": 8}, [22, 24]),
        ("advcl", {"epochs": 20, "cluster_epochs": 3, "alpha_warmup": 0.2, "encoder": "4", "protocol": "lp"}, [13]),
        ("rocl", {"epochs": 20, "alpha_warmup": 0.3, "encoder": "4"}, []),
    ],
)
def test_no_rung_comes_before_a_schedule_has_acted(digits, method, params, epochs):
    assert list(trial(digits, method, **params).rungs) == epochs


def test_rungs_change_no_result(digits):
    params = {"epochs": 4, "encoder": "16", "decoder": "16", "batch_norm": True}
    watched = trial(digits, "avae", **params)
    first, second, last = (watched.advance() for _ in range(3))
    assert (first.rung[0], second.rung[0], last.rung) == (0, 1, None)
    assert last.checkpoint == trial(digits, "avae", False, **params).advance().checkpoint
    scored = trial(digits, "avae", False, eval_every=1, **params).advance()
    assert first.rung[1] == scored.points[0].metrics["val/robust_accuracy"]
