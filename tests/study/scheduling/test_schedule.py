"""Which trials run, over several launches. Scores are made up, so nothing trains."""

from collections import Counter
from dataclasses import replace

import optuna
import pytest

from search_spaces.catalogue import find_sweep
from search_spaces.sweep_rho import sweep_rho
from study.planning.planner import make_plan
from study.runner import record_launch
from study.scheduling.schedule import Schedule
from study.storage.ledger import Ledger
from study.storage.results import results_table
from tests.study.made_up import Launcher, peak_at_09
from trainables.errors import BadInput


@pytest.fixture
def go(tmp_path):
    return Launcher(tmp_path)


def test_every_arm_gets_the_same_nuisance_points_and_seeds(go):
    ran = go(seeds=2, trials=3, confirm_seeds=0)
    budgets = Counter((slot.configuration.params["lr"], slot.seed) for slot in ran)
    assert list(budgets.values()) == [3] * 6


def test_fixed_nuisances_make_one_point(go):
    assert len(go("lr=1e-3", "sigma2=0.1", trials=5, confirm_seeds=0)) == 3


def test_a_baseline_is_not_repeated_for_a_nuisance_that_it_lacks(go):
    ran = go("lr=1e-3", "sigma2=0.1", "decoder_noise=true,false", confirm_seeds=0)
    assert Counter(slot.configuration.arm for slot in ran) == {"rho=0.5": 2, "rho=0.95": 2, "vae": 1}


def test_launches_make_the_union_and_a_smaller_one_runs_nothing(go):
    ran = go("rho=0.5", trials=2, confirm_seeds=0) + go("rho=0.9", seeds=2, confirm_seeds=0)
    assert len({slot.key for slot in ran}) == len(ran) == 3 * 2 * 2
    assert go("rho=0.5", confirm_seeds=0) == []


def test_an_interrupted_launch_leaves_the_arms_that_it_finished_and_binds_no_later_one(go):
    go("rho=0.1,0.2", seeds=2, stop_after=3)
    assert "3 of 6 search trials" in go.verdict()
    assert [slot.configuration.arm for slot in go("rho=0.3", confirm_seeds=0)] == ["vae", "rho=0.3"]
    assert {row["arm"] for row in results_table(Ledger(go.folder)).rows} == {"rho=0.1", "rho=0.3", "vae"}
    assert go("rho=0.2", confirm_seeds=0) == [], "its one seed has been kept"


@pytest.mark.parametrize(
    ("typed", "typo"),
    [([], {"seeds": 400}), ([], {"trials": 12}), ([], {"confirm_seeds": 300}), (["rho=0.89:0.91"], {"trials": 12})],
    ids=str,
)
def test_a_typo_takes_away_no_answer_and_is_withdrawn_by_the_next_launch(go, typed, typo):
    go()
    before = go.judged()
    go(*typed, stop_after=7, score=lambda slot: 0.99, **typo)
    meanwhile = go.judged()
    assert (meanwhile.findings, meanwhile.margins) == (before.findings, before.margins)
    assert "this is the answer from before it" in meanwhile.doubts[-2].sentence
    assert go() == []
    assert go.judged().sentences == before.sentences
    assert len(results_table(Ledger(go.folder)).uncounted) == 7
    assert len(go(*typed, stop_after=1, **typo)) == 1
    assert len(Ledger(go.folder).records) == 12 + 8, "asking again goes on from the trials that had run"


def test_the_limit_holds_for_the_union_of_launches(go, monkeypatch):
    monkeypatch.setattr("study.scheduling.grid.MAX_TRIALS", 20)
    go("rho=0.1,0.2,0.3,0.4", seeds=2, confirm_seeds=0)
    with pytest.raises(BadInput, match="over 20 trials"):
        go("rho=0.5", trials=3)
    assert len(Ledger(go.folder).launches) == 1


def test_a_baseline_whose_best_had_crashed_is_confirmed_once_it_is_repaired(go):
    def score(slot):
        return peak_at_09(slot) + slot.configuration.params["lr"]

    go(trials=2, score=lambda slot: None if slot.configuration.name == "vae lr=0.00565685 sigma2=0.05" else score(slot))
    assert "vae was not fully tuned" in go.verdict()
    go(trials=2, score=score)
    assert go.judged().confirmed[-1].configuration == "vae lr=0.00565685 sigma2=0.05"
    assert go.judged().margins


def test_whichever_line_of_the_log_is_damaged_launching_again_restores_the_answer(go):
    plan = make_plan("s", sweep_rho, scale="smoke", confirm_seeds=2)
    go.run(plan, go.folder, peak_at_09)
    lines, before = (go.folder / "log.jsonl").read_bytes().splitlines(keepends=True), go.judged()
    for number in range(1, len(lines)):
        damaged = b"".join([*lines[:number], lines[number][:20], b"\0\n", *lines[number + 1 :]])
        (go.folder / "log.jsonl").write_bytes(damaged)
        assert Ledger(go.folder).damaged_lines == [number + 1]
        assert len(go.run(plan, go.folder, peak_at_09)) <= 1, lines[number]
        assert go.judged().findings == before.findings
        assert (go.folder / "log.jsonl").read_bytes().startswith(damaged)


@pytest.mark.parametrize("typed", ["tau=0.05,0.1", "tau=0.05:0.1", "alpha_schedule=cosine,step"])
def test_a_nuisance_that_some_arms_pin_elsewhere_is_searched_in_the_others(go, typed):
    flags = {"sweep": find_sweep("compare_contrastive"), "trials": 2, "confirm_seeds": 0}
    ran = go(typed, "method=advcl,advcl_ip_hn", "lr=0.01", "baselines=none", **flags)
    assert Counter(slot.configuration.alias for slot in ran) == {"advcl": 1, "advcl_ip_hn": 2}
    assert len(go.optuna("compare_contrastive-smoke")) == 3


def test_optuna_has_one_mean_per_configuration_even_after_more_seeds(go):
    go()
    go(seeds=3)
    assert [trial.value for trial in go.optuna("s-smoke")] == pytest.approx([0.41, 0.76])


def test_confirm_takes_the_winner_the_runner_up_arm_and_the_baseline_on_the_same_fresh_seeds(go):
    confirm = [slot for slot in go("rho=0.1,0.8,0.9", trials=2) if slot.stage == "confirm"]
    assert [(slot.configuration.arm, slot.seed) for slot in confirm] == [
        (arm, seed) for arm in ("rho=0.9", "rho=0.8", "vae") for seed in (10_000, 10_001, 10_002)
    ]


def test_test_scores_never_change_the_winner(go):
    go(score=lambda slot: 1 - peak_at_09(slot) if slot.round else peak_at_09(slot))
    assert "digits): rho=0.95" in go.verdict()
    assert "worse" in go.verdict()


def test_an_unchanged_winner_confirms_nothing_anew_and_a_new_one_opens_a_round(go):
    first = go()
    assert [slot.stage for slot in go("rho=0.7")] == ["search"]
    go("rho=0.9", confirm_seeds=0)
    assert "unconfirmed" in go.verdict(), "the old round does not speak for the new winner"
    second = go()
    assert {slot.round for slot in second} == {2}
    assert {slot.seed for slot in second}.isdisjoint(slot.seed for slot in first)
    assert "2 rounds" in go.verdict()
    assert "Against vae" in go.verdict()


def test_an_interrupted_round_claims_nothing_and_then_goes_on(go):
    go(stop_after=3 + 8)
    assert "unconfirmed" in go.verdict()
    assert [slot.round for slot in go()] == [1]
    assert len(go(confirm_seeds=4)) == 3


def test_a_range_is_searched_by_tpe_on_each_configurations_mean(go):
    ran = go("rho=0:0.999", "lr=1e-3", "sigma2=0.1", "baselines=none", trials=20, seeds=3, confirm_seeds=0)
    plain = optuna.create_study(direction="maximize")
    for number in range(20):
        plain.sampler = optuna.samplers.TPESampler(seed=number)
        plain.optimize(lambda trial: 0.81 - abs(trial.suggest_float("rho", 0, 0.999) - 0.9), n_trials=1)
    assert [slot.configuration.params["rho"] for slot in ran[::3]] == [trial.params["rho"] for trial in plain.trials]


def test_beside_a_range_the_baseline_gets_as_many_points(go):
    ran = go("rho=0:0.999", trials=5, confirm_seeds=0)
    assert Counter(slot.configuration.method for slot in ran) == {"avae": 5, "vae": 5}


def test_tpe_proposes_the_same_configurations_with_or_without_a_restart(go, tmp_path):
    sampled = ["rho=0:0.999", "baselines=none"]
    unbroken = go(*sampled, trials=14, seeds=2, confirm_seeds=0)
    (tmp_path / "s" / "log.jsonl").unlink()
    broken = go(*sampled, trials=14, seeds=2, confirm_seeds=0, stop_after=23)
    assert broken + go(*sampled, trials=14, seeds=2, confirm_seeds=0) == unbroken


def test_ranges_and_grids_join_one_study(go):
    common = {"confirm_seeds": 0}
    go("baselines=none", "lr=1e-3", "sigma2=0.1", **common)
    assert len(go("baselines=none", "lr=1e-3", "sigma2=0.1", "rho=0.1:0.5", trials=3, **common)) == 3
    assert [
        s.configuration.sampled
        for s in go("baselines=none", "lr=1e-3", "sigma2=0.1", "rho=0.1:0.9:log", trials=4, **common)
    ] == [True]


def test_a_range_of_whole_numbers_is_never_repeated(tmp_path):
    sweep = replace(sweep_rho, axis={"latent": [2]}, baselines=[])
    plan = make_plan("s", sweep, typed=["latent=2:7", "lr=1e-3", "sigma2=0.1"], trials=10, seeds=1, confirm_seeds=0)
    ledger = Ledger(tmp_path)
    with ledger.writing():
        schedule = Schedule(plan, ledger)
        record_launch(schedule, "no hardware")
        schedule.search.sampler.rebuild()
        while schedule.startable:
            schedule.take()
    assert sorted(record.slot.configuration.params["latent"] for record in ledger.records) == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"typed": ["lr=1e-3"]}, "lr was 0.002:0.008:log, now 0.001"),
        ({"typed": ["baselines=none"]}, "baselines was vae, now none"),
        ({"typed": ["eval_every=1"]}, "eval_every was 0, now 1"),
        ({"data": "color-digits"}, "data was digits, now color-digits; data fingerprint was"),
    ],
)
def test_any_other_change_is_refused(go, change, difference):
    go(stop_after=1)
    with pytest.raises(BadInput, match=difference):
        go(*change.get("typed", []), data=change.get("data"))


def test_a_comparison_confirms_every_arm_and_an_added_arm_opens_a_round(go):
    compare = find_sweep("compare_vaes")
    first = go("method=avae, SE-AVAE", sweep=compare)
    assert Counter(slot.configuration.method for slot in first if slot.round) == {"avae": 3, "se_avae": 3, "vae": 3}
    second = go(sweep=compare)
    assert [slot.configuration.method for slot in second if not slot.round] == ["se", "avae_ss"]
    assert len([slot for slot in second if slot.round == 2]) == 5 * 3
    assert go(sweep=compare) == []


def test_a_nuisance_that_some_compared_methods_lack_does_not_repeat_them(go):
    ran = go("train_eps=0.1,0.2", "lr=4e-3", "sigma2=0.1", sweep=find_sweep("compare_vaes"), confirm_seeds=0)
    assert Counter(slot.configuration.method for slot in ran) == {
        "avae": 1,
        "se": 2,
        "se_avae": 2,
        "avae_ss": 1,
        "vae": 1,
    }
    assert len(go.optuna("compare_vaes-smoke")) == 6


@pytest.mark.parametrize("typed", [[], ["rho=0.9", "sigma2=0.1,0.2,0.3,0.4", "lr=1e-3"]], ids=["range", "grid"])
def test_a_baseline_is_tuned_over_the_axis_parameters_that_it_shares(go, typed):
    ran = go(*typed, sweep=find_sweep("sweep_rho_sigma2"), trials=4, confirm_seeds=0)
    tried = Counter(slot.configuration.method for slot in ran)
    assert tried == {"avae": 4, "vae": 4}
    assert len({slot.configuration.params["sigma2"] for slot in ran if slot.configuration.baseline}) == 4


def test_tpe_fits_the_learned_curve_in_each_of_its_cells_on_a_larger_budget(go):
    def score(slot):
        return 0.9 - abs(slot.configuration.params["alpha_knot1"] - 0.8)

    flags = {"sweep": find_sweep("sweep_alpha"), "score": score}
    ran = go("baselines=none", "alpha_min=0,0.3", trials=8, **flags)
    budgets = Counter(slot.configuration.arm for slot in ran if not slot.round)
    assert sorted(budgets.items()) == [
        (f"alpha_schedule={shape} alpha_min={low}", budget)
        for shape, budget in (("cosine", 8), ("learned", 24))
        for low in (0, 0.3)
    ]
    assert {slot.configuration.params["alpha_knot1"] for slot in ran if "cosine" in slot.configuration.arm} == {0.25}
    assert [abs(slot.configuration.params["alpha_knot1"] - 0.8) < 0.05 for slot in ran if slot.round] == [True] * 6
    assert go("baselines=none", **flags | {"confirm_seeds": 0})[-1].configuration.arm.endswith("learned alpha_min=0.05")
    assert go("baselines=none", "alpha_min=0", **flags | {"confirm_seeds": 0}) == []


def test_one_trial_of_each_compiled_program_starts_first(go):
    ran = go("rho=0.5,0.9", "latent=4,8", seeds=2, trials=2, confirm_seeds=0, compiling="always")
    programs = [(slot.configuration.method, slot.configuration.params["latent"]) for slot in ran]
    assert (len(programs), set(programs[:4])) == (12, set(programs))
