"""Compiled steps give what eager ones do. Needs torch and a C++ compiler, and uses a GPU too where there is one."""

import os
import subprocess
import sys
import time
from dataclasses import asdict
from types import SimpleNamespace

import pytest
import torch
import torch._inductor.config

from tests.trainables.methods.cases import DEVICES, curve, on
from tests.trainables.training.packs import CASES, MEMBERS, assert_alike, finish, trials
from trainables.method import METHODS
from trainables.training import compiling
from trainables.training.loop import Loop
from trainables.training.pack import Pack

# Each case takes about ten seconds to build.
BUILT = [pytest.param(case, marks=[] if case == "avae_ss" else pytest.mark.soak) for case in CASES]


@pytest.fixture
def runs(monkeypatch):
    """One entry for each run of a program."""
    call, seen = compiling.Program.__call__, []
    monkeypatch.setattr(compiling.Program, "__call__", lambda *given: (call(*given), seen.append(1))[0])
    return seen


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", BUILT)
def test_trials_share_a_program_and_each_equals_its_eager_run(digits, case, device, runs, monkeypatch):
    data = on(device, digits)
    compiled = trials(data, case, compile_from=0)
    for ours, eager in zip(compiled, trials(data, case), strict=True):
        assert_alike(ours.advance(), eager.advance())
        monkeypatch.setattr(compiling, "_build", None)
    assert len(runs) == 3 * compiled[0].loop.total_steps


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", [pytest.param(case, marks=pytest.mark.soak) for case in ("avae", "se")])
def test_a_compiled_pack_equals_eager_solo_runs(digits, case, device, runs):
    data = on(device, digits)
    members = trials(data, case, compile_from=0)
    for ours, eager in zip(finish(Pack(members)), trials(data, case), strict=True):
        assert_alike(ours, eager.advance())
    assert len(runs) == members[0].loop.total_steps


@pytest.mark.parametrize("steps", [3, 8, 9])
def test_a_compiled_trial_resumes_bit_for_bit(digits, steps, runs):
    def made(resume=None):
        return trials(digits, "avae_ss", MEMBERS[:1], [resume], compile_from=0)[0]

    unbroken, interrupted = made().advance(), made()
    before = [interrupted.advance(0, save=True) for _ in range(steps)]
    after = made(before[-1].checkpoint).advance()
    assert (curve(*before, after), after.checkpoint) == (curve(unbroken), unbroken.checkpoint)
    assert len(runs) == 24 and after.compiled


def test_a_compiled_trial_diverges_at_the_step_that_an_eager_one_does(digits, runs):
    ours, eager = (trials(digits, "avae_ss", [(0, {"lr": 1e30})], compile_from=n)[0].advance() for n in (0, 99))
    assert (ours.state, len(runs)) == ("diverged", 2)
    assert ours.error.endswith("at step 2") and eager.error.endswith("at step 2")


def test_the_time_to_build_is_not_counted_as_training(digits, monkeypatch):
    load, loads = compiling.load_library, []
    monkeypatch.setattr(compiling, "load_library", lambda *given: (loads.append(1), load(*given))[1])
    monkeypatch.setattr("trainables.training.stepping.time", SimpleNamespace(perf_counter=lambda: len(loads)))
    assert (trials(digits, "avae_ss", compile_from=0)[0].advance().seconds, len(loads)) == (0, 2)


@pytest.mark.parametrize("case", CASES)
def test_no_loss_reads_a_parameter_that_is_left_out_of_a_programs_key(digits, case):
    class Watched:
        def __getattr__(self, name):
            read.add(name)
            return values[name]

    loop, read = trials(digits, case)[0].loop, set()
    method, values = loop.method, asdict(loop.method.config)
    for phase in range(len(method.phases())):
        method.phase = phase
        batch, config = method.batch(torch.arange(8), loop.generator), method.config
        method.config, method.epoch = Watched(), None
        method.loss(batch)
        method.config, method.epoch = config, 0
    assert read
    assert read <= compiling.program_params(type(method), values).keys()


def test_without_a_compiler_a_trial_says_so_and_trains_eagerly(digits, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with torch._inductor.config.patch({"cpp.cxx": (None, "no-such-compiler")}):
        ours = trials(digits, "analytic", compile_from=0)[0].advance()
        packed = finish(Pack(trials(digits, "analytic", compile_from=0)))
    assert "C++ compiler" in ours.notice
    assert not any(update.compiled for update in (ours, *packed))
    assert ours.checkpoint == trials(digits, "analytic")[0].advance().checkpoint


def test_a_build_deletes_the_programs_that_no_trial_has_used_for_a_month(digits, tmp_path, monkeypatch):
    def build(loss, groups, file):
        file.touch()
        file.with_suffix(".names").write_text("[[], []]")

    def use(latent):
        loop = trials(digits, members=[(0, {"latent": latent})])[0].loop
        assert loop.compile(loop.loss, {"x": torch.zeros(1)})
        return {file.name for file in tmp_path.rglob("*.*") if file.suffix != ".lock"}

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiling, "_build", build)
    monkeypatch.setattr(compiling, "load_library", lambda *given: None)
    unused, both = use(1), use(2)
    for file in tmp_path.rglob("*.*"):
        os.utime(file, (0, time.time() - 31 * 24 * 3600))
    assert use(2) == both
    assert (len(unused), use(3) & both) == (2, both - unused)


def test_only_long_trials_of_built_in_autoencoders_are_compiled(digits):
    class Own(METHODS["vae"]):
        pass

    def compiled(method, compile_from):
        params = {"epochs": 2, "batch_size": 250, "encoder": "8"}
        return Loop(method.create(params, digits.shape, 0), digits, 0, "fp32", compile_from).compiled

    assert [compiled(METHODS["vae"], 8), compiled(METHODS["vae"], 9)] == [True, False]
    assert not compiled(Own, 0)
    assert not compiled(METHODS["simclr"], 0)


def test_a_later_process_trains_from_the_cache_without_importing_the_compiler(digits):
    ours = trials(digits, "avae_ss", [(0, {})], compile_from=0)[0]
    expected = ours.advance().points[-1].metrics["val/elbo"]
    source = f"""
import sys, torch
from trainables.data.named import load_data
from trainables.training.messages import Assignment
from trainables.methods import AVAESS
from trainables.objective import Objective
from trainables.training.trial import Trial
torch.set_num_threads(1)
trial = Trial({ours.assignment!r}, {{"avae_ss": AVAESS}}, load_data("digits", {digits.sizes}))
trial.precision = "fp32"
print(trial.advance().points[-1].metrics["val/elbo"], bool(trial.loop.program), "torch._dynamo" in sys.modules)
"""
    printed = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [str(expected), "True", "False"]
