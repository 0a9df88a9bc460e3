"""Settings for one arm, and parameters that only share a name."""

import shlex
from dataclasses import dataclass, replace

import pytest
from optuna.distributions import FloatDistribution

from search_spaces import Arm, Scale, Sweep
from search_spaces.catalogue import find_sweep
from search_spaces.recipes import ADVCL_SMOKE
from study.planning.planner import make_plan
from study.scheduling.schedule import Schedule
from study.storage.ledger import Ledger
from tests.study.made_up import Launcher, peak_at_09
from trainables.errors import BadInput
from trainables.methods import AVAE, VAE, AdvCL, Supervised


@pytest.fixture
def configurations(tmp_path):
    def of(sweep, *typed, scale="smoke", **flags):
        found = find_sweep(sweep) if isinstance(sweep, str) else ("mine", sweep)
        plan = make_plan(*found, scale=scale, typed=typed, options={"sweep": found[0]}, **flags)
        return Schedule(plan, Ledger(tmp_path / "none")).search.examples

    return of


def values(configurations, alias, key):
    return sorted({found.params[key] for found in configurations if found.alias == alias})


@pytest.mark.parametrize("flags", [{"seeds": 1}, {}], ids=["grid", "race"])
def test_an_arm_has_its_own_list_and_value_and_the_others_keep_theirs(configurations, flags):
    found = configurations("compare_vaes", "SE-AVAE.Rho=0.5,0.9", "vae.epochs=7", "epochs=3", **flags)
    assert values(found, "se_avae", "rho") == [0.5, 0.9]
    assert values(found, "avae", "rho") == [0.95]
    assert (values(found, "vae", "epochs"), values(found, "se", "epochs")) == ([7], [3])


@pytest.mark.parametrize("flags", [{"trials": 3}, {}], ids=["grid", "race"])
@pytest.mark.parametrize("axis", [[0.5, 0.9], FloatDistribution(0.5, 0.9)], ids=["list", "range"])
def test_a_baseline_is_tuned_in_its_own_range(configurations, flags, axis):
    sweep = Sweep(
        question="?",
        method=AVAE,
        axis={"rho": axis},
        nuisance={"lr": FloatDistribution(0.1, 0.2)},
        baselines=[Arm(VAE, {"lr": FloatDistribution(0.001, 0.002)})],
        scales={"smoke": Scale(arms={"vae": {"latent": [4, 8]}})},
    )
    found = configurations(sweep, **flags)
    ours, theirs = values(found, "avae", "lr"), values(found, "vae", "lr")
    assert 0.001 <= theirs[0] < theirs[1] < theirs[-1] <= 0.002 < 0.1 <= ours[0]
    assert values(found, "vae", "latent") == [4, 8]
    assert values(configurations(sweep, "latent=5", "vae.lr=0.5", **flags), "vae", "latent") == [5]
    assert values(configurations(sweep, "vae.lr=0.5", **flags), "vae", "lr") == [0.5]


def test_the_axis_may_be_named_with_its_arm_and_a_method_stands_for_its_arms(configurations):
    assert values(configurations("sweep_rho", "avae.rho=0.1,0.2"), "avae", "rho") == [0.1, 0.2]
    found = configurations("sweep_gamma", "advcl.tau=0.3")
    assert {(each.baseline, each.params["tau"]) for each in found if each.method == "advcl"} == {
        (False, 0.3),
        (True, 0),
    }


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("vea.lr=0.1", "unknown arm 'vea'; the nearest is 'vae'"),
        ("vae.rho=0.5", "unknown key 'rho'"),
        ("vae.eps=0.2", "one for the whole study"),
        ("se.train_eps=8", "did you mean 8/255"),
    ],
)
def test_a_bad_setting_for_an_arm_is_refused(configurations, setting, message):
    with pytest.raises(BadInput, match=message):
        configurations("compare_vaes", setting)


def test_a_namesake_takes_nothing_that_was_meant_for_another_method(configurations):
    class TRADES(Supervised):
        @dataclass(frozen=True, kw_only=True)
        class Config(Supervised.Config):
            beta: float = 6.0

    scales = {"smoke": Scale(settings=ADVCL_SMOKE)}
    sweep = Sweep(question="?", method=AdvCL, axis={"tau": [0.1]}, baselines=[TRADES], scales=scales)
    with pytest.raises(BadInput, match=r"unrelated parameters; say whose is meant, as advcl\.beta or trades\.beta"):
        configurations(sweep, "beta=1")
    found = configurations(sweep, "trades.beta=1,20", "advcl.beta=2", "epochs=9")
    assert [values(found, arm, "beta") for arm in ("advcl", "trades")] == [[2], [1, 20]]
    assert values(found, "advcl", "epochs") == values(found, "trades", "epochs") == [9]
    assert values(configurations(replace(sweep, axis={"beta": [0, 1]})), "trades", "beta") == [6]


@pytest.mark.parametrize("size", ["--seeds 1 --trials 16", "--budget 24"])
def test_such_a_study_resumes_and_its_suggestions_are_accepted(tmp_path, size):
    def score(slot):
        return peak_at_09(slot) + slot.configuration.baseline * slot.configuration.params["lr"] / 2

    go, line = Launcher(tmp_path), f"sweep_rho --scale smoke {size} --set vae.lr=0.1:0.4:log --set vae.latent=3"
    go.command(line, score, stop_after=3)
    go.command(line, score)
    assert go.command(line, score) == []
    with pytest.raises(BadInput, match=r"vae\.lr was 0\.1:0\.4:log, now 0\.1:0\.5"):
        go.command(line.replace("0.4:log", "0.5"), score)
    (wider,) = [doubt.command for doubt in go.judged().doubts if doubt.sentence.startswith("vae.lr=")]
    assert "vae.latent=3" in shlex.split(wider)
    assert max(slot.configuration.params["lr"] for slot in go.command(wider, score)) > 0.4
