"""A member of a pack is its solo run. Needs torch alone, and uses a GPU too where there is one."""

import pytest
import torch

from tests.trainables.methods.cases import DEVICES, on
from tests.trainables.training.packs import CASES, MEMBERS, assert_alike, finish, trials
from trainables.data.named import load_data
from trainables.evaluation.scores import score_alone
from trainables.evaluation.stacked import score_together
from trainables.method import METHODS
from trainables.objective import ROBUST_ACCURACY
from trainables.training.pack import Pack, pack_key
from trainables.training.stack import Stack


@pytest.fixture
def stack_sizes(monkeypatch):
    step, sizes = Stack.step, []
    monkeypatch.setattr(Stack, "step", lambda stack: (step(stack), sizes.append(len(stack.loops)))[0])
    return sizes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_a_member_equals_its_solo_run(digits, case, device, stack_sizes, monkeypatch):
    data = on(device, digits)
    solo, members = [trial.advance() for trial in trials(data, case)], trials(data, case)
    monkeypatch.delattr("trainables.training.trial.score_alone")
    for ours, theirs in zip(finish(Pack(members)), solo, strict=True):
        assert_alike(ours, theirs)
    assert stack_sizes == [3] * members[0].loop.total_steps


@pytest.mark.parametrize("device", DEVICES)
def test_a_pack_trains_in_bf16_and_scores_every_task(device, stack_sizes):
    data = load_data("color-digits", {"train_size": 500, "val_size": 100, "test_size": 100})
    data = on(device, data)
    for ours, trial in zip(finish(Pack(trials(data, precision="bf16"))), trials(data), strict=True):
        theirs = trial.advance().points[-1].metrics
        assert ours.points[-1].metrics.keys() == theirs.keys()
        assert ours.points[-1].metrics["val/elbo"] == pytest.approx(theirs["val/elbo"], rel=0.01)
    assert set(stack_sizes) == {3}


def test_a_stack_chooses_among_probes_as_each_member_would_alone(digits):
    members = trials(digits, members=[(seed, own | {"probe_penalty": "0.0001,0.03,1"}) for seed, own in MEMBERS])
    finish(Pack(members))
    methods, seeds = [trial.loop.method for trial in members], [trial.assignment.seed for trial in members]
    together = score_together(methods, seeds, ["val", "test"], ROBUST_ACCURACY)
    for ours, method, seed in zip(together, methods, seeds, strict=True):
        alone = score_alone(method, digits, ["val", "test"], seed, ROBUST_ACCURACY)
        assert ours.metrics["val/probe_penalty"] == alone.metrics["val/probe_penalty"]
        assert ours.metrics == pytest.approx(alone.metrics, abs=0.011)
    assert len({scored.metrics["val/robust_accuracy"] for scored in together}) == 3


def test_a_member_that_diverges_disturbs_no_other(digits):
    members = [MEMBERS[0], (0, {"lr": 1e9}), MEMBERS[1]]
    first, broken, last = finish(Pack(trials(digits, members=members)))
    solo = [trial.advance() for trial in trials(digits, members=members)]
    assert (broken.state, broken.points[-1].metrics) == ("diverged", solo[1].points[-1].metrics)
    assert_alike(first, solo[0])
    assert_alike(last, solo[2])


@pytest.mark.parametrize("steps", [3, 8, 9])
def test_a_member_resumes_in_a_pack_or_alone(digits, steps):
    pack = Pack(trials(digits, "avae_ss"))
    states = [[update.checkpoint for update in pack.advance(0, save=True)] for _ in range(steps)][-1]
    unbroken = finish(Pack(trials(digits, "avae_ss")))
    assert [u.checkpoint for u in finish(Pack(trials(digits, "avae_ss", resume=states)))] == [
        u.checkpoint for u in unbroken
    ]
    assert_alike(trials(digits, "avae_ss", resume=states)[1].advance(), unbroken[1])


def test_a_pack_shrinks_after_running_out_of_memory(digits, stack_sizes, monkeypatch):
    gradient, members = torch.autograd.grad, [*MEMBERS, (2, {}), (3, {})]

    def short_of_memory(loss, weights, **options):
        if options.get("allow_unused") and len(weights[0]) > 2:
            raise torch.OutOfMemoryError
        return gradient(loss, weights, **options)

    monkeypatch.setattr(torch.autograd, "grad", short_of_memory)
    for ours, trial in zip(finish(Pack(trials(digits, members=members))), trials(digits, members=members), strict=True):
        assert_alike(ours, trial.advance())
    assert set(stack_sizes) == {2}


def test_only_what_changes_no_shape_may_differ():
    class Mine(METHODS["avae"]):
        pass

    key = pack_key(METHODS["avae"], {"rho": 0.5, "lr": 1, "latent": 8})
    assert (
        key == pack_key(METHODS["avae"], {"rho": 0.9, "lr": 2, "latent": 8}) != pack_key(METHODS["avae"], {"latent": 9})
    )
    assert pack_key(Mine, {}) is pack_key(METHODS["advcl"], {}) is None
