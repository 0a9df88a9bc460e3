"""What is particular to the contrastive methods: their passes, attacks, networks, clusters and finetuning."""

import copy
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks import plain_contrastive
from trainables.attacks.pgd import pgd
from trainables.checkpoint import from_bytes
from trainables.data.splits import as_float
from trainables.evaluation import finetuning
from trainables.losses.clusterfit import k_means
from trainables.method import METHODS
from trainables.methods.contrastive import FINETUNING, PRETRAINING
from trainables.networks.backbones import ResNet
from trainables.networks.modes import evaluating
from trainables.optimizers import LARS
from trainables.randomness import stream
from trainables.training.loop import Loop
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

TINY = {"network": "conv", "encoder": "4x8x8", "head": 16, "latent": 8, "optimizer": "adam", "lr": 0.01, "epochs": 4}
TINY |= {"batch_size": 250, "train_eps": 0.1, "train_attack_steps": 3, "cluster_epochs": 1, "attack_steps": 2}
ASYMMETRIC = {"alpha_schedule": "linear", "tau": 0.05, "beta": 1.0, "gamma": 1.3}
STEPS = {
    "advcl": ("advcl", ASYMMETRIC, plain_contrastive.advcl),
    "advcl on ResNet-18, as released": (
        "advcl",
        ASYMMETRIC | {"variant": "advcl", "network": "resnet", "encoder": "64x128x256x512", "train_attack_steps": 2},
        plain_contrastive.advcl,
    ),
    "rocl": ("rocl", ASYMMETRIC, plain_contrastive.rocl),
    "rocl, as released": ("rocl", ASYMMETRIC | {"variant": "rocl"}, plain_contrastive.rocl),
    "acl": ("acl", {}, plain_contrastive.acl),
    "dynacl, a quarter through": ("dynacl", {}, partial(plain_contrastive.acl, adversarial_weight=7 / 12)),
}


def params(name, **changes):
    return {key: value for key, value in (TINY | changes).items() if key in METHODS[name].parameters_by_name()}


def ready(name, data, phase=PRETRAINING, images=8, **changes):
    """A method in float64 and a batch for it. Heads that start at zero are moved off it."""
    method = METHODS[name].create(params(name, **changes), data.shape, 0).double()
    method.prepare(data)
    method.phase, method.epoch, generator = phase, 1.0, stream("cpu")
    for parameter in method.parameters():
        if not parameter.any():
            parameter.data.normal_(0, 0.1, generator=generator)
    if getattr(method, "clusters", None):
        method.clusters.assign(as_float(data.train.images[:, 0, 14]), generator)
    if getattr(method, "schedule", None):
        method.schedule(torch.tensor(3.0), 8, warming_up=True)
    batch = method.batch(torch.arange(images), generator)
    return method, {key: value.double() if value.is_floating_point() else value for key, value in batch.items()}


def attacks_of(method, monkeypatch):
    """Each training attack's objective, images and result, as they happen."""
    attack, seen = method.attack, []

    def watched(objective, x, *args, **options):
        seen.append((objective, x, attack(objective, x, *args, **options)))
        return seen[-1][2]

    monkeypatch.setattr(method, "attack", watched)
    return seen


def gradients(loss, method):
    return torch.autograd.grad(loss, list(method.parameters()), materialize_grads=True)


@pytest.mark.parametrize(("name", "changes", "plain"), STEPS.values(), ids=STEPS)
def test_the_fast_step_is_the_plain_one(name, changes, plain, digits, monkeypatch):
    method, batch = ready(name, digits, images=2 if "network" in changes else 8, **changes)
    twin = copy.deepcopy(method).to(memory_format=torch.contiguous_format)
    seen = attacks_of(method, monkeypatch)
    loss, (expected, adversaries) = method.loss(batch)["loss"], plain(twin, batch)
    torch.testing.assert_close([result for *_, result in seen], adversaries, rtol=0, atol=1e-14)
    torch.testing.assert_close(loss, expected, rtol=1e-12, atol=0)
    torch.testing.assert_close(gradients(loss, method), gradients(expected, twin), rtol=1e-8, atol=1e-10)
    with evaluating(method), evaluating(twin):
        x = as_float(digits.val.images[:2]).double()
        torch.testing.assert_close(method.encode(x), twin.encode(x))


@pytest.mark.parametrize("name", ["advcl", "rocl", "acl"])
def test_a_training_attack_stays_in_its_box_raises_its_loss_and_leaves_the_weights(name, digits, monkeypatch):
    method, batch = ready(name, digits)
    before, seen = copy.deepcopy(list(method.parameters())), attacks_of(method, monkeypatch)
    method.loss(batch)
    assert len(seen) == (2 if name == "advcl" else 1)
    for objective, x, adversary in seen:
        assert (adversary - x).abs().max() <= 0.1 + 1e-12
        assert 0 <= adversary.min() <= adversary.max() <= 1
        method.train(name == "advcl")
        assert objective(adversary) > max(objective(x), objective((x + 0.1 * batch["attack_start"]).clamp(0, 1)))
    torch.testing.assert_close(list(method.parameters()), before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in method.parameters())


@pytest.mark.parametrize("name", ["advcl", "acl"])
def test_a_clean_pass_leaves_the_batch_norm_that_evaluation_reads(name, digits):
    method, batch = ready(name, digits)
    x, before = batch["views"][0], copy.deepcopy(method.state_dict())
    with evaluating(method):
        features = method.encode(x)
    method.features(x)
    assert {key.split(".")[-2] for key, value in method.state_dict().items() if not value.equal(before[key])} == {"0"}
    with evaluating(method):
        assert method.encode(x).equal(features)


def test_resnet_18_has_the_published_size():
    network = ResNet((3, 32, 32), [64, 128, 256, 512], sets=1)
    assert sum(parameter.numel() for parameter in network.parameters()) == 11_168_832
    assert network(torch.zeros(2, 3, 32, 32), 0).shape == (2, 512)


@pytest.mark.parametrize(
    ("mirrors", "flip", "flipped"),
    [(False, "auto", False), (None, "auto", False), (True, "auto", True), (None, "true", True), (True, "false", False)],
)
def test_views_are_mirrored_only_where_that_keeps_the_class(digits, mirrors, flip, flipped):
    assert digits.mirrors is False
    ramps = replace(digits.train, images=(5 * torch.arange(28) + 20).byte().expand_as(digits.train.images))
    _, batch = ready("advcl", replace(digits, train=ramps, mirrors=mirrors), images=40, flip=flip, cluster_weight=0)
    for view in (*batch["views"][:2], batch["x0"]):
        assert (view[:, 0, 14, 8] > view[:, 0, 14, 20]).any() == flipped


def test_dynacls_views_grow_milder(digits):
    method, changes = ready("dynacl", digits)[0], []
    for method.epoch in (0, 2, 3.9):
        views = method.batch(torch.arange(200), stream("cpu"))["views"]
        changes.append((views - as_float(digits.train.images[:200])).abs().mean())
    assert changes[0] > changes[1] > 3 * changes[2]


def test_lars_follows_its_formula():
    weight, still = nn.Parameter(torch.tensor([3.0, 4.0])), nn.Parameter(torch.zeros(2))
    optimizer, expected, velocity = LARS([weight, still], lr=2, weight_decay=0.1), weight.detach().clone(), 0
    for step, gradient in enumerate(torch.tensor([[0.0, 2.0], [1.0, -1.0]])):
        weight.grad, still.grad = gradient.clone(), None if step else gradient.clone()
        optimizer.step()
        trust = 0.001 * expected.norm() / (gradient.norm() + 0.1 * expected.norm())
        velocity = 0.9 * velocity + trust * (gradient + 0.1 * expected)
        expected = expected - 2 * velocity
    torch.testing.assert_close(weight.detach(), expected, rtol=1e-7, atol=0)
    assert still.tolist() == [0, -4], "a weight of length 0 takes a plain step"


def test_k_means_ends_with_each_point_nearest_to_its_own_mean():
    points = torch.randn(90, 2, generator=stream("cpu")) + 8 * torch.eye(3, 2).repeat(30, 1)
    labels = k_means(points, 5, stream("cpu"))
    means = torch.stack([points[labels == cluster].mean(0) for cluster in range(5)])
    assert torch.cdist(points, means).argmin(1).equal(labels)
    assert len(k_means(points[:3], 500, stream("cpu")).unique()) == 3


def test_pseudo_labels_come_from_a_clean_encoder_and_pretraining_then_starts_afresh(digits):
    method = METHODS["advcl"].create(params("advcl", cluster_epochs=3), digits.shape, 0)
    start, loop = copy.deepcopy(method.backbone.state_dict()), Loop(method, digits, 0, "fp32")
    while loop.epoch < 3:
        assert "train/cluster_error" not in (loop.step() or {})
    method.phase = PRETRAINING
    method.begin_phase(0)
    torch.testing.assert_close(method.backbone.state_dict(), start, rtol=0, atol=0)
    assert [len(head.unique()) for head in method.clusters.labels.T][:4] == [2, 10, 50, 100]
    together = F.one_hot(method.clusters.labels[:, 2]).T @ F.one_hot(digits.train.labels["class"])
    assert together.amax(1).sum() > 0.5 * len(digits.train), "clusters follow the classes"


def test_trades_is_cross_entropy_plus_six_kls_at_the_worst_neighbour(digits, monkeypatch):
    method, batch = ready("acl", digits, FINETUNING, protocol="aff", eps=0.1)
    found = []
    monkeypatch.setattr("trainables.losses.trades.pgd", lambda *args: found.append(pgd(*args)) or found[-1])
    twin, loss = copy.deepcopy(method), method.loss(batch)["loss"]

    def kl(x):
        return F.kl_div(
            twin.phase_at(FINETUNING).logits(x).log_softmax(1),
            twin.phase_at(FINETUNING).logits(batch["x"]).softmax(1),
            reduction="batchmean",
        )

    with evaluating(twin):
        assert kl(found[0]) > 5 * kl((batch["x"] + 0.1 * batch["attack_start"].sign()).clamp(0, 1))
    expected = F.cross_entropy(twin.phase_at(FINETUNING).logits(batch["x"]), batch["labels"]) + 6 * kl(found[0])
    torch.testing.assert_close((loss, gradients(loss, method)), (expected, gradients(expected, twin)))


def trained(data, **changes):
    trial = Trial(Assignment(trial=0, method="acl", params=params("acl", **changes), seed=0), METHODS, data)
    update = trial.advance()
    assert update.state == "complete", update.error
    return update.points[-1].metrics, from_bytes(update.checkpoint)[0]


def test_only_aff_moves_the_backbone_and_attacks_make_the_classifier_more_robust(digits):
    settings = {
        "epochs": 2,
        "batch_size": 64,
        "eps": 0.15,
        "attack_steps": 4,
        "finetune_epochs": 8,
        "finetune_lr": 0.05,
    }
    results = {protocol: trained(digits, protocol=protocol, **settings) for protocol in ("probe", "lp", "alf", "aff")}
    for protocol, (_, tensors) in results.items():
        backbone = [key for key in tensors if "backbone" in key]
        assert all(tensors[key].equal(results["probe"][1][key]) for key in backbone) == (protocol != "aff")
    robust = {protocol: metrics["val/robust_accuracy"] for protocol, (metrics, _) in results.items()}
    assert robust["lp"] < robust["alf"] < robust["aff"]


@pytest.mark.parametrize("protocol", ["lp", "aff"])
def test_finetuning_ends_on_the_best_validation_epoch(digits, monkeypatch, protocol):
    scores, seen = iter([0.2, 0.9, 0.5]), []

    def scripted(classifier, x, *_):
        assert x.equal(as_float(digits.val.images))
        seen.append(
            copy.deepcopy((classifier.weight.detach(), classifier.method.backbone.stages[0].layer.weight.detach()))
        )
        return {"robust_accuracy": torch.arange(10) < 10 * next(scores)}

    monkeypatch.setattr(finetuning, "accuracies", scripted)
    _, tensors = trained(digits, protocol=protocol, epochs=1, finetune_epochs=3)
    assert not seen[1][0].equal(seen[2][0])
    kept = tensors["probe/class/weight"], tensors["method/backbone.stages.0.layer.weight"]
    torch.testing.assert_close(kept, seen[1], rtol=0, atol=0)


def test_transfer_pretrains_on_one_set_and_finetunes_on_the_other(digits):
    other = replace(digits, train=digits.train[:500])
    few = replace(digits, train=digits.train[500:750], pretraining=other)
    backbone = {key: value for key, value in trained(other)[1].items() if "backbone" in key}
    loop = Loop(METHODS["acl"].create(params("acl", protocol="lp", finetune_epochs=3), few.shape, 0), few, 0, "fp32")
    assert loop.total_steps == 4 * 2 + 3 * 1
    tensors = trained(few, protocol="lp", finetune_epochs=3)[1]
    torch.testing.assert_close({key: tensors[key] for key in backbone}, backbone, rtol=0, atol=0)
