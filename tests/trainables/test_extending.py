"""What a new method can build on: the data's description, labels, phases, and names that are added late."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import trainables
from trainables.checkpoint import from_bytes
from trainables.errors import BadInput
from trainables.evaluation.finetuning import Finetuning
from trainables.method import METHODS, Method
from trainables.methods import VAE, SimCLR
from trainables.networks.backbones import BACKBONES, SmallConv
from trainables.networks.kinds import NETWORKS
from trainables.optimizers import OPTIMIZERS
from trainables.randomness import stream
from trainables.training.messages import Assignment
from trainables.training.pace import trial_seconds
from trainables.training.trial import Trial

SHORT = {"epochs": 1, "batch_size": 250, "attack_steps": 1}
SMALL_VAE = SHORT | {"encoder": "16", "decoder": "none", "latent": 8}
SMALL_CONTRASTIVE = SHORT | {"network": "conv", "encoder": "4x4", "head": 4, "latent": 4}


def train(method, params, data):
    update = Trial(Assignment(trial=0, method=method.name, params=params, seed=0), METHODS, data).advance()
    assert update.state == "complete", update.error
    return update


def test_a_method_sizes_its_head_by_the_classes_and_is_rebuilt_from_its_checkpoint(digits, tmp_path):
    class Labelled(Method):
        def __init__(self, config, shape):
            super().__init__(config, shape)
            self.head = nn.Linear(784, self.data_description.n_classes)

        def encode(self, x):
            return self.head(x.flatten(1))

        def loss(self, batch):
            return {"loss": F.cross_entropy(self.encode(batch["x"]), batch["labels"])}

    (tmp_path / "file").write_bytes(train(Labelled, SHORT | {"epochs": 5, "lr": 0.01}, digits).checkpoint)
    method = trainables.load(tmp_path / "file").method
    assert method.data_description.classes == {"class": 10}
    right = method.encode(digits.val.floats(slice(None))).argmax(1) == digits.val.first_labels
    assert right.float().mean() > 0.7
    with pytest.raises(ValueError, match="shape alone"):
        Labelled.create({}, digits.shape, 0)


def test_a_batch_has_labels_unless_it_comes_from_another_set(digits):
    class OwnVAE(VAE):
        pass

    def batch(method_class, params, data):
        method = method_class.create(params, data.shape, 0)
        method.prepare(data)
        return method.batch(rows, stream("cpu"))

    rows = torch.tensor([7, 300, 2])
    assert batch(OwnVAE, SMALL_VAE, digits)["labels"].equal(digits.train.first_labels[rows])
    assert batch(SimCLR, SMALL_CONTRASTIVE, digits)["labels"].equal(digits.train.first_labels[rows])
    assert "labels" not in batch(SimCLR, SMALL_CONTRASTIVE, replace(digits, pretraining=digits))


def test_an_autoencoder_can_end_with_finetuning(digits):
    class Finetuned(VAE):
        def make_phases(self):
            last = Finetuning(self, 2, protocol="aff", lr=0.01, backbone=self.encoder, features=self.config.latent)
            return [*super().make_phases(), last]

    update = train(Finetuned, SMALL_VAE, digits)
    assert ["train/trades_kl" in point.metrics for point in update.points] == [False, True, True]
    tensors, _ = from_bytes(update.checkpoint)
    assert tensors["probe/class/weight"].equal(tensors["method/finetuning.weight"])


def test_a_contrastive_methods_own_hooks_are_called_in_finetuning_too(digits):
    class Logging(SimCLR):
        def loss(self, batch):
            return super().loss(batch) | {"seen": torch.tensor(float(self.phase))}

    update = train(Logging, SMALL_CONTRASTIVE | {"protocol": "lp", "finetune_epochs": 1}, digits)
    assert [point.metrics["train/seen"] for point in update.points] == [1, 2]


def test_timing_a_method_runs_nothing_between_epochs(digits):
    class Costly(VAE):
        def begin_phase(self, seed):
            pytest.fail("a phase was begun")

        def end_epoch(self, seed, last):
            pytest.fail("an epoch was ended")

    assert trial_seconds(Costly, SMALL_VAE | {"batch_size": 1000}, digits) > 0


@pytest.mark.parametrize(
    ("method", "params", "key", "table", "entry"),
    [
        (VAE, SMALL_VAE, "network", NETWORKS, NETWORKS["mlp"]),
        (SimCLR, SMALL_CONTRASTIVE, "network", BACKBONES, SmallConv),
        (SimCLR, SMALL_CONTRASTIVE, "optimizer", OPTIMIZERS, OPTIMIZERS["sgd"]),
    ],
)
def test_a_name_may_be_added_after_the_config_is_declared(digits, monkeypatch, method, params, key, table, entry):
    params = params | {key: "late", "lr": 0.01}
    with pytest.raises(BadInput, match="late"):
        method.Config(**params)
    monkeypatch.setitem(table, "late", entry)
    train(method, params, digits)
