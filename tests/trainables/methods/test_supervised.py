"""PGD-AT and TRADES against plain versions, the best epoch, and weight averaging."""

import copy

import pytest
import torch

from benchmarks.plain_supervised import LOSSES
from tests.trainables.methods.cases import curve
from trainables.checkpoint import classifier_from, from_bytes
from trainables.data_description import DataDescription
from trainables.method import METHODS
from trainables.methods import Supervised
from trainables.optimizers import SCHEDULES
from trainables.randomness import stream
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

SMALL = {"network": "plain", "encoder": "8x16x32", "batch_size": 100, "lr": 0.01, "attack_steps": 3, "eps": 0.03}


def trial(method, data, resume=None, **params):
    return Trial(
        Assignment(trial=0, method=method, params=SMALL | params, seed=0, score_test=True), METHODS, data, resume
    )


@pytest.mark.parametrize("name", LOSSES)
def test_a_step_equals_the_plain_version_in_float64(name, digits):
    params = {"network": "resnet", "encoder": "4x8", "train_attack_steps": 4, "train_attack_reach": 2}
    method = METHODS[name].create_for(params, DataDescription.of(digits), 0).double()
    method.prepare(digits)
    batch = method.batch(torch.arange(12), stream("cpu"))
    batch |= {key: batch[key].double() for key in ("x", "attack_start")}
    network = copy.deepcopy(method.network)
    ours = method.loss(batch)["loss"]
    theirs = LOSSES[name](network, batch["x"], batch["labels"], batch["attack_start"], 0.1, 4, 0.05)
    torch.testing.assert_close(ours, theirs, rtol=1e-10, atol=0)
    gradients = torch.autograd.grad(ours, [*method.parameters()]), torch.autograd.grad(theirs, [*network.parameters()])
    torch.testing.assert_close(*gradients, rtol=1e-8, atol=1e-12)


def test_the_schedules_pass_through_the_published_rates():
    assert [SCHEDULES["triangle"](progress, 0.4) for progress in (0.2, 0.4, 0.7, 1)] == pytest.approx([0.5, 1, 0.5, 0])
    assert [SCHEDULES["steps"](progress, 0) for progress in (0.49, 0.51, 0.76)] == pytest.approx([1, 0.1, 0.01])


def test_scores_and_checkpoint_are_the_best_epochs_also_after_a_resume(digits):
    class Forgetting(Supervised):
        def loss(self, batch):
            return super().loss(batch | {"labels": (batch["labels"] + (self.epoch >= 2)) % 10})

    stopped = trial("forgetting", digits, epochs=2).advance()
    whole = trial("forgetting", digits, epochs=4, score_at="best").advance()
    metrics = whole.points[-1].metrics
    assert (whole.best_epoch, whole.best) == (2, None)
    assert metrics["last/clean_accuracy"] < 0.3 < 0.6 < metrics["val/clean_accuracy"]
    for key in ("val/robust_accuracy", "test/robust_accuracy", "test/clean_accuracy"):
        assert metrics[key] == stopped.points[-1].metrics[key]
    assert whole.per_image == stopped.per_image
    torch.testing.assert_close(from_bytes(whole.checkpoint)[0], from_bytes(stopped.checkpoint)[0], rtol=0, atol=0)

    interrupted = trial("forgetting", digits, epochs=4, score_at="best")
    before = [interrupted.advance(seconds=0, save=True) for _ in range(25)]
    after = trial("forgetting", digits, before[-1].checkpoint, epochs=4, score_at="best").advance()
    assert curve(*before, after) == curve(whole)


@pytest.mark.parametrize("method", ["supervised", "vae"])
def test_the_average_is_saved_and_leaves_training_alone(digits, method):
    own = {"network": "mlp", "encoder": "8"} if method == "vae" else {}
    plain, expected = trial(method, digits, epochs=2, **own).loop, {}
    for step in range(20):
        plain.step()
        decay = min(0.5, step / (step + 9))
        for name, weight in plain.method.named_parameters():
            expected[name] = decay * expected.get(name, 0) + (1 - decay) * weight.detach()
    update = trial(method, digits, epochs=2, eval_every=1, weight_average=0.5, **own).advance()
    torch.testing.assert_close(dict(classifier_from(update.checkpoint, METHODS).method.named_parameters()), expected)
