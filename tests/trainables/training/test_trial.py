"""The loop and the trial around a method."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from trainables.checkpoint import from_bytes
from trainables.data.named import load_data
from trainables.data.splits import Split
from trainables.method import METHODS
from trainables.methods import VAE
from trainables.objective import ELBO
from trainables.training.loop import Loop
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

SMALL = {"epochs": 2, "latent": 8, "encoder": "32", "decoder": "32", "attack_steps": 2}


def run(method, data, score_test=False, **params):
    assignment = Assignment(trial=0, method="it", params=SMALL | params, seed=0, score_test=score_test)
    trial = Trial(assignment, {"it": method}, data)
    return trial, trial.advance()


def test_every_epoch_covers_every_image_in_a_new_order_with_full_batches(digits):
    seen = []

    class Watched(VAE):
        def batch(self, rows, generator):
            seen.append(rows)
            return super().batch(rows, generator)

    run(Watched, digits)
    epochs = torch.stack(seen).view(2, 16 * 64)
    assert [set(epoch.tolist()) for epoch in epochs] == [set(range(1000))] * 2
    assert not torch.equal(*epochs)


def test_a_batch_larger_than_the_data_is_the_data(digits):
    loop = Loop(VAE.create(SMALL | {"batch_size": 5000}, digits.shape, 0), digits, 0, "fp32")
    assert loop.batches.shape == (1, 1000)


def test_a_nan_loss_ends_the_trial_at_that_step(digits):
    class TurnsNaN(VAE):
        calls = 0

        def loss(self, batch):
            self.calls += 1
            return {"loss": super().loss(batch)["loss"] * (math.nan if self.calls == 20 else 1)}

    trial, update = run(TurnsNaN, digits, epochs=50, eval_every=1)
    assert (update.state, update.checkpoint, trial.loop.method.calls) == ("diverged", None, 20)
    assert update.points[0].metrics["val/clean_accuracy"] > 0
    assert update.points[-1].metrics == {"val/clean_accuracy": 0, "val/robust_accuracy": 0}


@pytest.mark.parametrize("save", [False, True])
def test_divergence_that_is_read_late_names_the_same_step_and_saves_no_state(digits, save):
    assignment = Assignment(trial=0, method="vae", params=SMALL | {"lr": 1e6}, seed=0)
    at_once, late = (Trial(assignment, METHODS, digits) for _ in range(2))
    late.loop.reads_each_step = False
    assert [late.advance(0).state for _ in range(5)] == ["unfinished"] * 5
    update = late.advance(0, save=True) if save else late.advance()
    assert (update.state, update.error, update.checkpoint) == ("diverged", at_once.advance().error, None)


@pytest.mark.parametrize("batch_norm", [False, True])
@pytest.mark.parametrize("lr", [100, 1e6, 1e30])
def test_a_huge_rate_diverges_at_once_even_where_the_loss_stays_finite(digits, lr, batch_norm):
    trial, update = run(VAE, digits, lr=lr, batch_norm=batch_norm)
    assert update.state == "diverged"
    assert trial.loop.steps <= 3


def test_weights_broken_by_the_last_step_are_divergence(digits):
    assert run(VAE, digits, lr=1e30, epochs=1, batch_size=1000)[1].state == "diverged"


def test_an_exception_is_a_failed_trial_with_its_traceback(digits):
    class Unbuildable(VAE):
        def __init__(self, config, shape):
            raise KeyError("no such layer")

    _, update = run(Unbuildable, digits)
    assert update.state == "failed"
    assert "no such layer" in update.error
    assert "test_trial.py" in update.error


def test_a_term_that_is_no_scalar_fails_the_trial_and_gradients_left_by_a_loss_are_dropped(digits):
    class Unreduced(VAE):
        def loss(self, batch):
            return {"per_image": batch["x"].flatten(1).sum(1)} | super().loss(batch)

    class Probing(VAE):
        def loss(self, batch):
            self.encode(batch["x"]).sum().backward()
            return super().loss(batch)

    assert run(Unreduced, digits)[1].state == "failed"
    assert run(Probing, digits)[1].points[-1].metrics == run(VAE, digits)[1].points[-1].metrics


def test_only_a_confirm_trial_reads_the_test_split(digits):
    unreadable = replace(digits, test=Split(None, {}))
    assert run(VAE, unreadable)[1].state == "complete"
    assert run(VAE, unreadable, score_test=True)[1].state == "failed"


def test_a_method_with_dropout_repeats(digits):
    class Dropping(VAE):
        def loss(self, batch):
            return super().loss(batch | {"x": torch.nn.functional.dropout(batch["x"])})

    first = run(Dropping, digits)[1]
    torch.manual_seed(5)
    assert run(Dropping, digits)[1].points[-1].metrics == first.points[-1].metrics


def test_every_hook_repeats_whatever_global_generator_it_draws_from_also_across_a_resume(digits):
    draws = []

    def draw(hook):
        draws.append((hook, random.random(), np.random.rand(), torch.rand(()).item()))

    class Drawing(VAE):
        def __init__(self, config, shape):
            super().__init__(config, shape)
            draw("init")

        def prepare(self, data):
            super().prepare(data)
            self.head = torch.nn.Linear(8, 8)
            draw("prepare")

        def optimizer(self):
            draw("optimizer")
            return super().optimizer()

        def begin_phase(self, seed):
            draw("begin_phase")

        def loss(self, batch):
            draw("loss")
            return super().loss(batch)

        def end_epoch(self, seed, last):
            draw("end_epoch")

        def measure(self, splits, probe, seed):
            draw("measure")
            return {}

    def drawn(seed, resumes):
        draws.clear()
        assignment = Assignment(trial=0, method="it", params=SMALL | {"batch_size": 500}, seed=seed)
        trial = Trial(assignment, {"it": Drawing}, digits)
        while (update := trial.advance(0, save=True)).state == "unfinished":
            random.random(), np.random.rand(), torch.rand(1)  # as whatever else the worker does might
            if resumes:
                trial = Trial(assignment, {"it": Drawing}, digits, resume=update.checkpoint)
        assert update.state == "complete"
        return set(draws)

    first = drawn(0, resumes=False)
    assert len(first) == 11
    assert drawn(0, resumes=False) == drawn(0, resumes=True) == first
    assert not {value for _, *values in first for value in values} & {
        value for _, *values in drawn(1, resumes=False) for value in values
    }


def test_each_task_has_its_own_scores():
    colored = load_data("color-digits", {"train_size": 500, "val_size": 100, "test_size": 100})
    metrics = run(VAE, colored, score_test=True, epochs=10, lr=3e-3, sigma2=0.1)[1].points[-1].metrics
    assert metrics["test/color/clean_accuracy"] > 0.8 > metrics["test/clean_accuracy"]


def test_the_cosine_schedule_warms_up_and_ends_at_zero_for_every_group(digits):
    params = SMALL | {"epochs": 5, "lr_schedule": "cosine", "lr": 1e-3, "learn_sigma2": True, "sigma2_lr": 0.1}
    loop, rates = Loop(VAE.create(params, digits.shape, 0), digits, 0, "fp32"), []
    while loop.steps < loop.total_steps:
        loop.step()
        rates.append(sorted(group["lr"] for group in loop.optimizer.param_groups))
    shares = torch.tensor(rates) / torch.tensor([1e-3, 0.1])
    torch.testing.assert_close(shares[:, 0], shares[:, 1])
    assert shares[:4, 0].tolist() == pytest.approx([0.125, 0.375, 0.625, 0.875])
    assert shares[[4, 41, 79], 0].tolist() == pytest.approx([1, 0.51, 0], abs=0.002)


def test_a_study_ranked_by_elbo_runs_no_attack_and_disqualifies_a_diverged_trial(digits):
    def last(**params):
        assignment = Assignment(trial=0, method="it", params=SMALL | params, seed=0, objective=ELBO)
        return Trial(assignment, {"it": VAE}, digits).advance().points[-1].metrics

    assert not [key for key in last() if "robust" in key]
    assert last(lr=1e9) == {"val/clean_accuracy": 0, "val/elbo": -math.inf}


def test_the_best_validation_epoch_is_saved_also_across_a_resume(digits, monkeypatch):
    scores = ({"val/clean_accuracy": 0.9, "val/robust_accuracy": robust} for robust in (0.2, 0.7, 0.5, 0.6))
    monkeypatch.setattr("trainables.training.trial.all_scores", lambda *_: next(scores))
    params = {"epochs": 4, "eval_every": 1, "batch_size": 1000, "encoder": "8", "decoder": "8"}
    assignment = Assignment(trial=0, method="vae", params=params, seed=0)
    first = Trial(assignment, METHODS, digits)
    _, second = (first.advance(seconds=0, save=True) for _ in range(2))
    assert second.best_epoch == 2
    assert from_bytes(second.best)[0]["method/decoder.0.weight"].equal(first.loop.method.decoder[0].weight)
    rest = Trial(assignment, METHODS, digits, resume=second.checkpoint).advance()
    assert (rest.state, rest.best_epoch, rest.best) == ("complete", None, None)


@pytest.mark.parametrize("length", [0, 5, 200, -7])
def test_a_torn_resume_state_is_never_loaded(digits, length):
    assignment = Assignment(trial=0, method="vae", params=SMALL, seed=0)
    state = Trial(assignment, METHODS, digits).advance(seconds=0, save=True).checkpoint
    assert Trial(assignment, METHODS, digits, resume=state).loop.steps == 1
    assert Trial(assignment, METHODS, digits, resume=state[:length]).loop.steps == 0


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("vae", {}),
        ("rocl", {"variant": "rocl", "lr_schedule": "constant"}),
        ("advcl", {"variant": "rocl", "cluster_weight": 0}),
        ("rocl", {"alpha_schedule": "constant"}),
        ("rocl", {"alpha_schedule": "linear"}),
    ],
    ids=str,
)
def test_parameters_that_are_said_to_be_idle_change_nothing(method, params):
    def checkpoint_and_config(**changes):
        run = Trial(Assignment(trial=0, method=method, params=small | changes, seed=0), METHODS, data)
        return from_bytes(run.advance().checkpoint)[0], run.loop.method.config

    data = load_data("digits", {"train_size": 64, "val_size": 10, "test_size": 10})
    small = {"network": "conv", "encoder": "4x4x4", "latent": 4, "epochs": 2, "batch_size": 16, "lr": 0.01} | params
    expected, config = checkpoint_and_config()
    values = {key: getattr(config, key) for key in config.idle()}
    other_than = {"none": "timm/resnet18", "hub": "none"}
    others = {key: other_than[value] for key, value in values.items() if isinstance(value, str)}
    others |= {
        key: False if value is True else type(value)(0.8 * value) for key, value in values.items() if key not in others
    }
    found = checkpoint_and_config(**others)[0]
    weights = [key for key in expected if "schedule" not in key]
    assert others and all(found[key].equal(expected[key]) for key in weights)
