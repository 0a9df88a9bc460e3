"""Which trials a race runs, over several launches. Scores are made up, so nothing trains."""

import math
import random
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces.catalogue import BUILT_IN, find_sweep
from study.analysis.race import Budget
from study.analysis.verdict import judge
from study.planning.planner import make_plan
from study.runner import record_launch
from study.scheduling.schedule import Schedule
from study.storage import ledger as ledger_module
from study.storage.ledger import Ledger
from study.storage.results import results_table
from study.storage.store import Store
from tests.study.made_up import Launcher, ending
from trainables.errors import BadInput

LAUNCH = "python -m study.launch sweep_rho --scale smoke --name s"
ARMS = "--set rho=0.1,0.3,0.5,0.7,0.9,0.99 --set lr=1e-3:1e-2:log --set sigma2=0.1"


def landscape(noise):
    """It peaks at 0.7, where rho is 0.9 and lr is 0.003. The baseline is as good as rho=0.2."""

    def score(slot):
        params = slot.configuration.params
        truth = 0.7 - 0.6 * abs(params.get("rho", 0.2) - 0.9) - 0.1 * math.log(params["lr"] / 0.003) ** 2
        return truth + random.Random(repr(slot.key)).gauss(0, noise)

    return score


QUIET, NOISY = landscape(0.002), landscape(0.08)


@pytest.fixture
def go(tmp_path):
    return Launcher(tmp_path)


def searched(slots):
    return [slot for slot in slots if slot.stage == "search"]


def race_on_workers(store, workers, order, budget=40, stop_after=None):
    """Return the search's trials in the order of their starts. `order` decides which running one ends next."""
    typed = ARMS.replace("--set ", "").split()
    plan = make_plan(
        *find_sweep("sweep_rho"), scale="smoke", typed=typed, budget=budget, confirm_seeds=0, store=Store(store)
    )
    ledger, running, busy = Ledger(store / plan.name), [], []
    with ledger.writing():
        schedule = Schedule(plan, ledger)
        record_launch(schedule, "no hardware")
        schedule.search.begin(workers, pack=1)
        while len(busy) != stop_after:
            schedule.advance()
            while schedule.startable and len(running) < workers:
                running.append(schedule.take())
            if not running:
                break
            busy.append(len(running))
            record = running.pop(order(len(running)))
            ledger.update(ending(record.trial, NOISY(record.slot)))
            schedule.release(record)
    return [record.slot.key for record in ledger.records], busy


@pytest.mark.parametrize("sweep", sorted(BUILT_IN))
def test_a_new_study_is_a_race_within_the_size_of_its_even_grid(go, sweep):
    grid = go.command(f"{sweep} --scale smoke --no-confirm --name grid --seeds 1", QUIET)
    assert Ledger(go.folder).launches[-1].budget is None
    race = go.command(f"{sweep} --scale smoke --no-confirm", QUIET)
    assert Ledger(go.folder).launches[-1].budget == Budget(trials=len(grid))
    assert len(race) <= len(grid)
    listed = {slot.configuration.name for slot in grid if not slot.configuration.sampled}
    if not any(slot.configuration.from_range for slot in grid):
        assert listed <= {slot.configuration.name for slot in race}, "so few trials go to the middle of the ranges"


def test_what_enlarges_the_even_grid_raises_the_budget_by_as_much(go):
    def budget_after(flags):
        go.command(f"{LAUNCH} --set lr=1e-3:1e-2:log --no-confirm {flags}", NOISY)
        return Ledger(go.folder).launches[-1].budget.trials

    assert [budget_after(flags) for flags in ("", "--set rho=0.7", "--trials 3", "")] == [3, 4, 12, 12]
    assert [budget_after(flags) for flags in ("--budget 20", "", "--set rho=0.8")] == [20, 20, 23]
    assert budget_after("--seeds 4") == 23
    spent = len(Ledger(go.folder).records)
    assert budget_after("--set rho=0.6") == spent + 3 > 26


def test_a_list_and_then_a_range_join_one_race(go):
    listed = go.command(f"{LAUNCH} --set rho=0.1,0.3 --no-confirm", QUIET)
    ranged = go.command(f"{LAUNCH} --set rho=0.6:0.99 --budget 30 --no-confirm", QUIET)
    assert len(results_table(Ledger(go.folder)).rows) == len(listed + ranged)
    assert go.judged().best["rho"] > 0.6
    assert go.command(f"{LAUNCH} --set rho=0.2 --no-confirm", QUIET)[0].configuration.arm == "rho=0.2"


def test_one_configuration_is_an_answer(go):
    go.command(f"{LAUNCH} --set rho=0.9 --set lr=0.003 --set sigma2=0.1 --set baselines=none", QUIET)
    assert (go.judged().best["stage"], go.judged().settled) == ("confirm", True)


def test_a_clear_question_settles_early_on_the_true_best(go):
    ran = searched(go.command(f"{LAUNCH} {ARMS} --budget 200", QUIET))
    verdict = go.judged()
    assert len(ran) < 100
    assert verdict.settled
    assert f"The race settled after {len(ran)} trials" in go.verdict()
    assert (verdict.best["rho"], verdict.best["stage"]) == (0.9, "confirm")
    assert 0.002 < verdict.best["lr"] < 0.0045
    counts = Counter(slot.configuration.arm for slot in ran)
    assert len(counts) == 7
    assert counts["rho=0.9"] > counts["rho=0.1"]
    assert go.command(f"{LAUNCH} {ARMS}", QUIET) == []
    assert go.command(f"{LAUNCH} {ARMS} --budget 400", QUIET) == []
    assert go.judged().findings == verdict.findings


@settings(max_examples=8)
@given(budget=st.integers(7, 40))
def test_it_keeps_to_its_budget_tries_every_arm_and_tunes_the_baseline_as_hard(tmp_path_factory, budget):
    go = Launcher(tmp_path_factory.mktemp("race"))
    ran = go.command(f"{LAUNCH} {ARMS} --budget {budget} --no-confirm", NOISY)
    counts = Counter(slot.configuration.arm for slot in ran)
    assert len({slot.key for slot in ran}) == len(ran) == budget
    assert len(counts) == 7
    assert counts["vae"] == max(counts.values())


def test_an_unsettled_race_says_so_and_its_command_extends_it(go):
    go.command(f"{LAUNCH} {ARMS} --budget 12", NOISY)
    (doubt,) = [doubt for doubt in go.judged().doubts if "unsettled" in doubt.sentence]
    assert not go.judged().settled
    assert "after 12 trials" in doubt.sentence
    assert "Unresolved: " in doubt.sentence
    assert "rho=0.1" not in go.judged().ties, "one trial shows no tie"
    assert len(searched(go.command(doubt.command, NOISY, stop_after=10))) == 10
    assert "A later launch is unfinished (its race has not ended)" in go.verdict()
    assert go.command(f"{LAUNCH} {ARMS}", NOISY, stop_after=0) == []
    assert Ledger(go.folder).launches[-1].budget == Budget(trials=12), "an unfinished budget binds no launch"


def test_the_winner_has_the_best_estimate_and_not_the_luckiest_draw(go):
    go.command(f"{LAUNCH} {ARMS} --budget 60 --no-confirm", NOISY)
    rows = [row for row in results_table(Ledger(go.folder)).rows if not row["baseline"]]
    assert go.judged().best["configuration"] == max(rows, key=lambda row: row["race_estimate"])["configuration"]
    assert max(row["race_estimate"] for row in rows) < max(row["val/robust_accuracy"] for row in rows)


def test_it_repeats_whichever_worker_is_quicker_and_through_an_interruption(tmp_path):
    oldest_first, busy = race_on_workers(tmp_path / "a", 3, lambda running: 0)
    assert len(oldest_first) == 40
    assert busy[:-2] == [3] * 38
    assert race_on_workers(tmp_path / "b", 3, lambda running: running - 1)[0] == oldest_first
    race_on_workers(tmp_path / "c", 3, random.Random(0).randrange, stop_after=17)
    assert "the race has not ended, after 17 trials" in str(
        judge(results_table(Ledger(tmp_path / "c" / "sweep_rho-smoke")))
    )
    assert race_on_workers(tmp_path / "c", 3, random.Random(1).randrange)[0] == oldest_first


def test_a_budget_of_time_counts_all_launches(go, monkeypatch):
    clock = [0]
    monkeypatch.setattr(ledger_module, "now_ms", lambda: clock[0])

    def in_a_minute(slot):
        clock[0] += 60_000
        return NOISY(slot)

    first = go.command(f"{LAUNCH} {ARMS} --budget 15m --no-confirm", in_a_minute)
    assert len(first) in (15, 16), "the baseline may catch up"
    clock[0] += 86_400_000
    assert go.command(f"{LAUNCH} {ARMS} --no-confirm", in_a_minute) == []
    assert len(first + go.command(f"{LAUNCH} {ARMS} --budget 0.5h --no-confirm", in_a_minute)) in (30, 31)


def test_seeds_bring_each_arms_best_configuration_to_that_many(go):
    go.command(f"{LAUNCH} {ARMS} --budget 14 --no-confirm", QUIET)
    go.command(f"{LAUNCH} {ARMS} --seeds 3 --no-confirm", QUIET)
    rows = results_table(Ledger(go.folder)).rows
    seeds = Counter(row["configuration"] for row in rows)
    for arm in {row["arm"] for row in rows}:
        best = max((row for row in rows if row["arm"] == arm), key=lambda row: row["race_estimate"])
        assert seeds[best["configuration"]] >= 3
    assert go.command(f"{LAUNCH} {ARMS} --seeds 3 --no-confirm", QUIET) == []


def test_a_range_is_searched_and_the_baseline_gets_as_many_trials_as_all_of_it(go):
    ran = go.command(f"{LAUNCH} --set rho=0.1:0.99 --set lr=1e-3:1e-2:log --budget 70 --no-confirm", QUIET)
    assert 2 * sum(slot.configuration.baseline for slot in ran) >= len(ran)
    assert go.judged().best["val/robust_accuracy"] > 0.65


def test_many_listed_values_with_no_nuisance_are_all_tried(go):
    values = ",".join(str(n / 40) for n in range(1, 31))
    ran = go.command(f"{LAUNCH} --set rho={values} --set lr=0.003 --budget 40 --no-confirm", QUIET)
    assert len({slot.configuration.arm for slot in ran}) == 31
    assert len(ran) <= 40


def test_a_crashing_arm_gets_no_more_trials_and_is_tried_again_by_the_next_launch(go):
    def crashing(slot):
        return None if slot.configuration.arm == "rho=0.3" else QUIET(slot)

    ran = go.command(f"{LAUNCH} {ARMS} --budget 20 --no-confirm", crashing)
    crashed = [slot for slot in ran if slot.configuration.arm == "rho=0.3"]
    assert 0 < len(crashed) <= 2
    assert go.command(f"{LAUNCH} {ARMS} --no-confirm", QUIET)[: len(crashed)] == crashed


def test_the_command_for_a_winner_at_the_edge_brings_budget_for_the_new_value(go):
    go.command(f"{LAUNCH} --set rho=0.1,0.2,0.3 --set lr=0.003 --budget 6 --no-confirm", QUIET)
    (doubt,) = [doubt for doubt in go.judged().doubts if "high end" in doubt.sentence]
    assert "rho=0.4" in {slot.configuration.arm for slot in go.command(doubt.command, QUIET)}
    assert go.judged().best["rho"] == 0.4


def test_optuna_has_each_configuration_that_was_tried(go):
    ran = go.command(f"{LAUNCH} {ARMS} --budget 20 --no-confirm", NOISY)
    trials = go.optuna("s") + go.optuna("s vae")
    assert {trial.user_attrs["configuration"] for trial in trials} == {slot.configuration.name for slot in ran}
    assert all(trial.value is not None for trial in trials)


@pytest.mark.parametrize(
    ("earlier", "flags", "cause"),
    [
        (None, "--budget 6", "cannot try every arm; give --budget 7 or more"),
        (None, "--budget 20 --trials 3", "both set the size of the search"),
        (None, "--budget 100001", "the limit"),
        ("--budget 0.001s", "--trials 3", "give a longer --budget"),
        ("--seeds 1", "--budget 20", "the study 's' is an even grid"),
    ],
)
def test_refusals(go, earlier, flags, cause):
    if earlier:
        go.command(f"{LAUNCH} {ARMS} {earlier} --no-confirm", QUIET)
    with pytest.raises(BadInput, match=cause):
        go.command(f"{LAUNCH} {ARMS} {flags}", QUIET)


@pytest.mark.parametrize(
    ("typed", "budget"),
    [
        (" 200 ", Budget(trials=200)),
        ("8h", Budget(seconds=28_800)),
        ("1.5 Hours", Budget(seconds=5_400)),
        ("90min", Budget(seconds=5_400)),
        ("100s", Budget(seconds=100)),
        ("10d", Budget(seconds=864_000)),
    ],
)
def test_a_budget_is_read_as_typed_and_written_as_it_is_read(typed, budget):
    assert Budget.parse(typed) == budget == Budget.parse(str(budget))


@pytest.mark.parametrize("typed", ["", "0", "0h", "-5", "1.5", "1,5h", "1,000", "8x", "h", "nan"])
def test_anything_else_is_no_budget(typed):
    with pytest.raises(BadInput, match="a number of trials or a time"):
        Budget.parse(typed)


def test_a_baseline_at_the_end_of_a_nuisance_is_doubted_and_the_command_widens_it(go):
    def score(slot):
        return 0.1 + slot.configuration.params["lr"] if slot.configuration.baseline else QUIET(slot)

    go.command(f"{LAUNCH} {ARMS} --budget 40", score)
    (doubt,) = [doubt for doubt in go.judged().doubts if "under-tuned" in doubt.sentence]
    assert re.match(r"lr=\S+ is at the high end of 0.001 to 0.01 for vae", doubt.sentence)
    assert max(slot.configuration.params["lr"] for slot in go.command(doubt.command, score)) > 0.01


def test_an_arm_is_drawn_at_its_most_promising_configuration(go):
    go.command(f"{LAUNCH} {ARMS} --budget 20 --no-confirm", QUIET)
    table = results_table(Ledger(go.folder))
    believed = table.about.race.arm_estimates
    gains = [believed[row["arm"]].score - row["race_estimate"] for row in table.rows if not row["baseline"]]
    assert min(gains) >= 0 and max(gains) > 0.01


@pytest.mark.parametrize("typo", ["--seeds 400", "--budget 4000"])
def test_an_interrupted_typo_is_withdrawn_and_its_trials_count_again_in_an_extension(go, typo):
    go.command(f"{LAUNCH} {ARMS} --budget 12", NOISY)
    before = go.judged()
    later = go.command(f"{LAUNCH} {ARMS} {typo}", NOISY, stop_after=5)
    assert go.command(f"{LAUNCH} {ARMS} --budget 12", NOISY) == []
    assert go.judged() == before
    extension = searched(go.command(f"{LAUNCH} {ARMS} --budget 20 --no-confirm", NOISY))
    assert len(later) + len(extension) == 8
