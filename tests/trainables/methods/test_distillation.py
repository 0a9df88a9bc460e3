"""FARE and DeACL, and backbones from timm and torchvision."""

import os
import subprocess
import sys

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from safetensors.torch import save_file

import study
import trainables
from tests.trainables.methods.cases import small
from trainables.data_description import DataDescription
from trainables.errors import BadInput
from trainables.method import METHODS
from trainables.methods import ACL, FARE, VAE, AdvCL, Supervised
from trainables.methods.contrastive import PRETRAINING
from trainables.networks.library import LibraryBackbone
from trainables.networks.pretrained import pretrained_weights
from trainables.randomness import stream

FEW = {"train_size": 32, "val_size": 10, "test_size": 10, "epochs": 1, "attack_steps": 1, "probe_penalty": 0.1}
TINY = "timm/test_resnet"


def distilling(name, digits, **changes):
    method = METHODS[name].create_for(small(name, **changes), DataDescription.of(digits), 0)
    method.prepare(digits)
    method.phase = PRETRAINING
    return method, method.batch(torch.arange(16), stream("cpu"))


def test_fare_starts_at_zero_without_an_attack_and_its_attack_moves_the_features(digits):
    method, batch = distilling("fare", digits, train_eps=0)
    assert method.loss(batch)["loss"] == 0
    method, batch = distilling("fare", digits, train_attack_steps=5)
    with torch.no_grad():
        clean, noisy = (method.eval().encode(x) for x in (batch["x"], (batch["x"] + 0.1 * batch["attack_start"])))
    assert method.train().loss(batch)["loss"] > 2 * (clean - noisy).square().sum(1).mean()


def test_deacl_is_the_papers_two_cosines(digits):
    method, batch = distilling("deacl", digits)
    x, target = batch["x"], torch.randn(16, method.backbone.features)
    clean, attacked = F.normalize(method.encode(torch.cat([x, 1 - x]))).split(16)
    expected = -(clean * F.normalize(target)).sum(1).mean() - 2 * (attacked * clean).sum(1).mean()
    torch.testing.assert_close(method.distil(x, 1 - x, 5 * target)["loss"], expected)


@pytest.mark.parametrize("name", ["fare", "deacl"])
def test_the_teacher_never_changes_and_no_label_is_read(digits, name):
    method, batch = distilling(name, digits)
    before, optimizer = {key: value.clone() for key, value in method.teacher.state_dict().items()}, method.optimizer()
    method.loss({key: batch[key] for key in ("x", "attack_start")})["loss"].backward()
    optimizer.step()
    torch.testing.assert_close(method.teacher.state_dict(), before, rtol=0, atol=0)
    assert not all(map(torch.equal, method.backbone.state_dict().values(), before.values()))


def test_any_checkpoints_encoder_is_made_robust_and_loads_without_it(tmp_path):
    sizes = {"train_size": 1000, "val_size": 200, "attack_steps": 3, "probe_penalty": 0.01}
    vae = study.train_trial(VAE, small("vae", epochs=8) | sizes)
    vae.save(tmp_path / "vae")
    settings = {"init": str(tmp_path / "vae"), "eps": 0.1, "train_eps": 0.1, "train_attack_steps": 2, "lr": 0.003}
    robust = study.train_trial(FARE, settings | sizes | {"epochs": 8})
    assert robust.metrics["val/robust_accuracy"] > vae.metrics["val/robust_accuracy"] + 0.1
    robust.save(tmp_path / "robust")
    (tmp_path / "vae").unlink()
    x = torch.rand(2, 1, 28, 28)
    assert trainables.load(tmp_path / "robust")(x).equal(robust.model(x))


@pytest.fixture
def folder(tmp_path):
    model = timm.create_model(TINY.removeprefix("timm/"))
    model(torch.rand(4, 3, 32, 32))  # so that batch norm has statistics of its own
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    return tmp_path, model.eval()


@pytest.mark.parametrize("method", [Supervised, ACL, FARE])
def test_a_backbone_starts_from_a_folders_weights_and_normalises_inside(folder, method):
    path, model = folder
    trial = study.train_trial(method, FEW | {"backbone": TINY, "backbone_weights": str(path), "lr": 1e-12})
    (backbone,) = [module for module in trial.model.modules() if isinstance(module, LibraryBackbone)]
    torch.testing.assert_close(backbone.model.fc.state_dict(), {})
    torch.testing.assert_close(backbone.model.layer1[0].conv1.weight, model.layer1[0].conv1.weight)
    if method is FARE:  # It leaves batch norm's statistics alone.
        x, usual = torch.rand(2, 1, 28, 28), model.pretrained_cfg
        normalised = torchvision.transforms.Normalize(usual["mean"], usual["std"])(x.expand(-1, 3, -1, -1))
        expected = model.forward_head(model.forward_features(normalised), pre_logits=True)
        torch.testing.assert_close(trial.model.encoder(x), expected, rtol=1e-4, atol=1e-5)


def test_pseudo_labels_may_come_from_a_pretrained_backbone(folder):
    settings = small("advcl") | FEW | {"cluster_backbone": TINY, "backbone_weights": str(folder[0])}
    trial = study.train_trial(AdvCL, settings)
    assert list(trial.curves["train/cluster_error"]) == [1]  # No SimCLR has trained first.


def test_a_torchvision_model_takes_its_weights_from_a_file(tmp_path):
    model = torchvision.models.shufflenet_v2_x0_5().eval()
    save_file(model.state_dict(), tmp_path / "shufflenet_v2_x0_5.safetensors")
    backbone = LibraryBackbone("torchvision/shufflenet_v2_x0_5", (3, 32, 32), sets=2).eval()
    backbone.take_weights(pretrained_weights("torchvision/shufflenet_v2_x0_5", (3, 32, 32), tmp_path))
    x = torch.rand(2, 3, 32, 32)
    normalised = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(x)
    torch.testing.assert_close(model.fc(backbone(x, 1)), model(normalised))


def test_an_unknown_backbone_and_wrong_weights_are_refused(folder):
    with pytest.raises(BadInput, match="the nearest is timm/resnet18"):
        study.train_trial(Supervised, FEW | {"backbone": "timm/resnet_18"})
    with pytest.raises(BadInput, match="cannot get the weights of timm/resnet18"):
        study.train_trial(Supervised, FEW | {"backbone": "timm/resnet18", "backbone_weights": str(folder[0])})


@pytest.mark.hub
@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "timm/vit_small_patch14_dinov2.lvd142m"])
def test_hub_weights_are_fetched_once_and_a_checkpoint_needs_none(name, tmp_path):
    sizes = {"train_size": 200, "val_size": 100, "train_attack_steps": 1, "lr": 1e-12}
    trial = study.train_trial(FARE, FEW | sizes | {"backbone": name})
    assert trial.metrics["val/clean_accuracy"] > 0.5
    published = timm.create_model(name.removeprefix("timm/"), pretrained=True).state_dict()
    last = [key for key in published if key.startswith(("layer4", "blocks")) and key.endswith("weight")][-2]
    torch.testing.assert_close(trial.model.method.backbone.model.state_dict()[last], published[last])

    trial.save(tmp_path / "trial")
    no_hub = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    again = f"from trainables.networks.pretrained import *; pretrained_weights({name!r}, (1, 28, 28), None)"
    subprocess.run([sys.executable, "-c", again], env=no_hub, check=True)
    load = "import trainables; trainables.load('trial')"
    subprocess.run([sys.executable, "-c", load], cwd=tmp_path, env=no_hub | {"STUDY_DATA": str(tmp_path)}, check=True)
