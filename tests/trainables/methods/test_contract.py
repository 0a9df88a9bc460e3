"""What every built-in method must do. Needs torch alone, and uses a GPU too where there is one."""

from contextlib import nullcontext
from functools import cache
from itertools import accumulate, pairwise

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import trainables
from tests.trainables.methods.cases import CASES, DEVICES, curve, on, small
from trainables.checkpoint import from_bytes
from trainables.data.splits import as_float
from trainables.method import METHODS
from trainables.methods.contrastive import Contrastive
from trainables.randomness import stream
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

pytestmark = pytest.mark.parametrize("name", CASES)


def trial(name, data, seed=0, resume=None, **changes):
    return Trial(
        Assignment(trial=0, method=CASES[name][0], params=small(name, **changes), seed=seed), METHODS, data, resume
    )


@cache
def unbroken(name, data):
    return trial(name, data).advance()


@cache
def untrained(name, data):
    return trial(name, data, epochs=1, lr=1e-12).advance().points[-1].metrics


def assert_same_weights(first, second):
    torch.testing.assert_close(from_bytes(first.checkpoint)[0], from_bytes(second.checkpoint)[0], rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("device", DEVICES)
def test_learns(name, digits, device, precision):
    contrastive = issubclass(METHODS[CASES[name][0]], Contrastive)
    data = on(device, digits)
    run = trial(name, data, epochs=6 if contrastive else 12, post_epochs=4)
    run.precision = precision
    update = run.advance()
    assert update.state == "complete", update.error
    losses, last = [point.metrics["train/loss"] for point in update.points], update.points[-1].metrics
    ends = [*accumulate(epochs for epochs in run.loop.method.phases() if epochs)]
    for start, end in pairwise([0, *ends]):
        share = 0.97 if contrastive else 0.9 if start else 0.6  # most of InfoNCE is the log of the batch size
        assert end - start == 1 or losses[end - 1] < share * losses[start]
    before = untrained(name, digits)
    if not contrastive:
        assert last["val/clean_accuracy"] > max(0.75, before["val/clean_accuracy"] + 0.1)
        return
    # A probe reads digits well from random convolutions, so what training must add is robustness.
    assert last["val/clean_accuracy"] > 0.75
    assert name.startswith("simclr") or last["val/robust_accuracy"] > before["val/robust_accuracy"] + 0.2


def test_repeats_under_a_seed_whatever_ran_before(name, digits):
    first = unbroken(name, digits)
    other = trial(name, digits, seed=1).advance()
    torch.manual_seed(123)
    second = trial(name, digits).advance()
    assert curve(first) == curve(second) != curve(other)
    assert_same_weights(first, second)


@pytest.mark.parametrize("steps", [1, 16, 21, -16, -3], ids=["first", "epoch's end", "mid-epoch", "last epoch", "late"])
def test_resumes_bit_for_bit(name, digits, steps):
    interrupted = trial(name, digits)
    steps %= interrupted.loop.total_steps
    before = [interrupted.advance(seconds=0, save=step == steps - 1) for step in range(steps)]
    after = trial(name, digits, resume=before[-1].checkpoint).advance()
    assert curve(*before, after) == curve(unbroken(name, digits))
    assert_same_weights(after, unbroken(name, digits))


def test_scoring_along_the_way_changes_nothing(name, digits):
    scored, plain = trial(name, digits, eval_every=1).advance(), unbroken(name, digits)
    assert all("val/robust_accuracy" in point.metrics for point in scored.points)
    assert curve(scored)[-1] == curve(plain)[-1]
    assert_same_weights(scored, plain)


def test_loads_from_its_checkpoint(name, digits, tmp_path):
    update = unbroken(name, digits)
    (tmp_path / "checkpoint").write_bytes(update.checkpoint)
    model = trainables.load(tmp_path / "checkpoint")
    images = as_float(digits.val.images).requires_grad_()
    logits = model(images)
    assert not any(module.training for module in model.modules())
    assert (logits.argmax(1) == digits.val.labels["class"]).sum() / 200 == update.points[-1].metrics[
        "val/clean_accuracy"
    ]
    assert torch.autograd.grad(logits[:, 0].sum(), images)[0].abs().sum() > 0


def test_loss_draws_no_noise_and_is_float32_under_autocast(name, digits):
    loop = trial(name, digits).loop
    for phase in (phase for phase, epochs in enumerate(loop.method.phases()) if epochs):
        loop.method.phase = phase
        batch = loop.method.batch(torch.arange(8), stream("cpu"))
        state = torch.get_rng_state()
        with torch.autocast("cpu", torch.bfloat16):
            terms = loop.method.loss(batch)
        assert torch.equal(state, torch.get_rng_state())
        assert {term.dtype for term in terms.values()} == {torch.float32}


def test_bf16_gradients_point_the_way_of_float32_ones(name, digits):
    # A contrastive attack stays at its start: signed steps would give each precision an adversary of its own.
    run = trial(name, digits, train_attack_reach=0.0)
    for _ in range(20):
        run.advance(seconds=0)
    method = run.loop.method
    for phase in (phase for phase, epochs in enumerate(method.phases()) if epochs):
        method.phase = phase
        batch, gradients = method.batch(torch.arange(64), stream("cpu")), []
        trained = [parameter for parameter in method.parameters() if parameter.requires_grad]
        for enabled in (False, True):
            with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
                loss = method.loss(batch)["loss"]
            found = torch.autograd.grad(loss, trained, materialize_grads=True)
            gradients.append(torch.cat([part.flatten() for part in found]))
        assert (gradients[0] - gradients[1]).norm() < 0.15 * gradients[0].norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_images_streamed_from_the_host_train_as_resident_ones_do(name, digits, monkeypatch):
    resident = digits.to(torch.device("cuda", 0))
    monkeypatch.setattr("trainables.data.splits.GPU_SHARE", 0)
    streamed = digits.to(torch.device("cuda", 0))
    assert (resident.train.images.is_cuda, streamed.train.images.is_cuda) == (True, False)
    ours, theirs = (trial(name, data).advance() for data in (streamed, resident))
    assert ours.state == "complete", ours.error
    assert ours.points[0].metrics == pytest.approx(theirs.points[0].metrics, rel=0.02)


class HostValues(TorchDispatchMode):
    """Notes each operator that on a GPU would wait for it: to read a value or a size, or to copy a tensor in."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        elif operator is torch.ops.aten.lift_fresh.default:
            waits = args[0].ndim > 0
        else:
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
        self.found += [operator] if waits else []
        return operator(*args, **(kwargs or {}))


def test_nothing_inside_an_epoch_waits_for_the_device_and_the_result_is_the_same(name, digits):
    run, watch, updates = trial(name, digits), HostValues(), []
    run.loop.reads_each_step = False
    while not updates or updates[-1].state == "unfinished":
        with watch if run.loop.steps % 16 == 14 else nullcontext():
            updates.append(run.advance(seconds=0))
        assert len(run.loop.unread) == run.loop.steps % 16
    assert not watch.found
    with watch:
        torch.ones(()).item()
    assert watch.found
    assert curve(*updates) == curve(unbroken(name, digits))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_sees_no_wait_inside_an_epoch(name, digits):
    loop = trial(name, digits.to(torch.device("cuda", 0))).loop
    loop.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert loop.step() is None
    finally:
        torch.cuda.set_sync_debug_mode("default")
