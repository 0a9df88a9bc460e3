"""Every command that a verdict suggests is accepted, and does what its sentence says."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from study.storage.ledger import Ledger
from study.storage.results import results_table
from tests.study.made_up import Launcher

QUESTIONS = [
    "sweep_rho",
    "sweep_rho --set lr=0.001,0.01 --trials 2",
    "sweep_rho --set latent=1,2 --set batch_size=2,3 --set lr=0.001",
    "sweep_rho --set rho=0.1:0.5 --trials 6 --set lr=0.001",
    "sweep_rho --set kl_warmup=5,10 --set lr=0.001",
    "sweep_alpha --set alpha_schedule=cosine,constant --set alpha_min=0.05,0.35 --set lr=0.01",
    "sweep_gamma --set alpha_max=0.3,0.6 --set lr=0.01 --set baselines=simclr",
    "compare_vaes --set method=avae,avae_ss --set rho=0.5,0.99",
]
FLAGS = ["", "--no-confirm", "--seeds 2 --confirm-seeds 1", "--name mine --audit-size 0", "--trials 4"]


def assert_settled(sentence, before, after):
    assert bool(after.about.race) == bool(before.about.race), "it keeps the study's kind"
    if beyond := re.match(r"(\w+)=\S+ is at the (low|high) end", sentence):
        key, side = beyond.groups()
        old, new = before.about.space[key], after.about.space[key]
        assert new.low < old.low if side == "low" else new.high > old.high
        assert {row.get(key) for row in after.rows} >= set(new.values)
    elif "unsettled" in sentence:
        assert after.about.search_trials > before.about.search_trials
    elif "ties" in sentence or "One search seed" in sentence:
        assert after.about.search_trials >= 2 * before.about.search_trials
    elif "go unseen" in sentence or "unconfirmed" in sentence:
        assert after.about.confirm_seeds > before.about.confirm_seeds
    elif "longer training" in sentence:
        key = "post_epochs" if "post_epochs=" in after.about.commands[-1] else "epochs"
        assert max(row.get(key, 0) for row in after.rows) == 2 * max(row.get(key, 0) for row in before.rows)
    elif "radius" in sentence:
        assert after.about.definition.value("eps") < before.about.definition.value("eps")
    else:
        assert "audited" in sentence
        assert after.about.options["audit_size"] != 0 and after.about.confirm_seeds
    for key in before.about.axis:
        assert set(after.about.space[key].values) >= set(before.about.space[key].values), "no arm is dropped"


@settings(max_examples=8)
@example(QUESTIONS[1], "", 1)
@example(QUESTIONS[5], "", 1)
@example(QUESTIONS[6], "--no-confirm", -1)
@example(QUESTIONS[2], "", -1)
@example(QUESTIONS[0], "", 0)
@example(QUESTIONS[2], "--budget 9 --seeds 2", 1)
@example("sweep_rho --set rho=0.1:0.5 --set lr=0.001", "--budget 12", 1)
@given(st.sampled_from(QUESTIONS), st.sampled_from(FLAGS), st.sampled_from([-1, 1]))
def test_each_suggestion_settles_its_doubt(question, flags, slope):
    def score(slot):
        """Rises or falls with every number, so that the winner lies at an end of every range. With no slope it is 0."""
        numbers = [value for value in slot.configuration.params.values() if type(value) in (int, float)]
        return abs(slope) * 0.5 + slope * sum(value / (1 + value) for value in numbers) / 100

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STUDY_STORE", folder)
        go = Launcher(Path(folder))
        go.command(f"{question} --scale smoke {flags}", score)
        before, suggested = results_table(Ledger(go.folder)), [d for d in go.judged().doubts if d.command]
        assert suggested
        launched = go.folder.rename(Path(folder) / "as launched")
        for sentence, command in suggested:
            shutil.rmtree(Path(folder) / before.about.study, ignore_errors=True)
            shutil.copytree(launched, Path(folder) / before.about.study)
            go.command(command, score)
            assert_settled(sentence, before, results_table(Ledger(go.folder)))


def test_a_new_study_that_is_suggested_has_every_arm_and_seed_of_an_extended_one(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY_STORE", str(tmp_path))
    go = Launcher(tmp_path)
    for flags in ("--seeds 2", "--set rho=0.7"):
        go.command(f"sweep_rho --scale smoke --no-confirm {flags}", lambda slot: 0.5)
    (longer,) = [doubt.command for doubt in go.judged().doubts if "longer" in doubt.sentence]
    assert len(go.command(longer, lambda slot: 0.5)) == 4 * 2


@pytest.mark.parametrize("place", ["results/copy", "elsewhere/sweep_rho-smoke"])
def test_a_copys_commands_extend_the_copy(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    go = Launcher(tmp_path / "results")
    go.command("sweep_rho --scale smoke --no-confirm", lambda slot: 0.5)
    (tmp_path / place).parent.mkdir(exist_ok=True)
    go.folder = go.folder.rename(tmp_path / place)
    expected = "--name copy" if "copy" in place else f"--store {tmp_path}/elsewhere"
    assert expected in go.judged().doubts[0].command
    assert expected in results_table(Ledger(go.folder)).about.commands[0]
