"""The dry run's hours, on a clock that only steps advance, and which trials a plan compiles."""

import math
from types import SimpleNamespace

import pytest

from search_spaces.catalogue import find_sweep
from study.planning.planner import make_plan
from study.runner import describe_plan
from study.storage.store import Store
from tests.study.commands import SWEEPS
from trainables.training.loop import Loop
from trainables.training.stack import Stack


def plan(sweep, *typed, **options):
    return make_plan(*find_sweep(sweep), scale="smoke", typed=typed, **options)


@pytest.fixture
def clock(monkeypatch):
    """A step of the first phase takes 1 s, a later phase's 10 s, and a stack's 3 s."""
    now, solo, stacked = [0.0], Loop.step, Stack.step

    def step(loop):
        solo(loop)
        now[0] += 10 if loop.method.phase else 1

    monkeypatch.setattr(Loop, "step", step)
    monkeypatch.setattr(Stack, "step", lambda stack: (stacked(stack), now.append(3)))
    monkeypatch.setattr("trainables.training.pace.time", SimpleNamespace(perf_counter=lambda: sum(now)))


@pytest.mark.parametrize(
    ("sweep", "typed", "pack", "seconds"),
    [
        ("sweep_rho", ["rho=0.5,0.9", "baselines=none"], None, 6 * 32),
        ("sweep_rho", ["rho=0.5,0.9", "baselines=none"], 64, 3 * 32),
        ("compare_vaes", ["method=avae,avae_ss", "baselines=none"], None, 6 * 32 + 3 * 16 * 10),
    ],
)
def test_the_hours_are_each_phases_steps_at_its_own_pace(clock, tmp_path, sweep, typed, pack, seconds):
    text, sizes = describe_plan(plan(sweep, *typed, seeds=3, confirm_seeds=0, pack=pack, gpus=0), Store(tmp_path))
    assert (sizes["core_hours"], sizes["gpu_hours"]) == (pytest.approx(seconds / 3600), None)
    assert f"about {seconds / 60:.2g} core-minutes" in text


def test_a_users_own_method_has_an_estimate(tmp_path):
    text, sizes = describe_plan(make_plan(*find_sweep(str(SWEEPS / "paced.py")), gpus=0), Store(tmp_path))
    assert sizes["core_hours"] > 0
    assert "timing" in text


@pytest.mark.parametrize("given", [["sweep_gamma", "network=resnet"], ["sweep_rho", "lr=1e30"]], ids=str)
def test_there_is_no_estimate_for_a_resnet_on_a_cpu_or_a_rate_that_diverges(tmp_path, given):
    text, sizes = describe_plan(make_plan(*find_sweep(given[0]), typed=given[1:], gpus=0), Store(tmp_path))
    assert sizes["core_hours"] is None
    assert "timing" not in text


@pytest.mark.parametrize(
    ("given", "compiling", "on_gpu", "steps"),
    [
        (["sweep_rho"], "auto", False, 500),
        (["sweep_sigma2_init", "epochs=3,4"], "auto", False, 500),
        (["compare_vaes"], "auto", False, 500),
        (["sweep_rho", "latent=4:64"], "auto", False, 10_000),
        (["sweep_architecture", "decoder=64", "batch_norm=true"], "auto", False, 10_000),
        (["sweep_rho", "network=conv"], "auto", False, math.inf),
        (["sweep_rho"], "auto", True, math.inf),
        (["sweep_rho"], "never", False, math.inf),
        (["sweep_rho"], "always", True, 0),
    ],
)
def test_short_trials_are_compiled_only_where_they_share_a_program(given, compiling, on_gpu, steps):
    made = plan(*given, compiling=compiling)
    assert made.compile_from(made.space.surveyed[0][0], on_gpu) == steps
