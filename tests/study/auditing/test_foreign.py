"""Auditing somebody else's model."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import study
from study.auditing.attack_choice import choose_attacks
from study.auditing.foreign import exported_targets
from study.storage.store import Store
from tests.study.commands import run
from trainables.errors import BadInput

WEIGHT = torch.tensor([1.0, -1.0]).repeat(18) * torch.linspace(0.5, 2, 36)


@pytest.fixture
def images(tmp_path):
    """Grey noise, labelled by a linear rule. No attack here reaches black or white."""
    x = np.random.default_rng(0).integers(80, 176, (40, 6, 6), np.uint8)
    margins = (torch.tensor(x).flatten(1) / 255 - 0.5) @ WEIGHT
    np.savez(tmp_path / "images.npz", images=x, labels=(margins > 0).long().numpy())
    return margins.abs()


def linear():
    layer = nn.Linear(36, 2)
    layer.weight.data, layer.bias.data = torch.stack([0 * WEIGHT, WEIGHT]), torch.tensor([0, -0.5 * WEIGHT.sum()])
    return nn.Sequential(nn.Flatten(), layer)


def export(model, path):
    torch.export.save(torch.export.export(model, (torch.rand(2, 1, 6, 6),)), path)
    return str(path)


@pytest.mark.slow
def test_an_exported_linear_model_has_its_exact_robust_accuracy_under_l2(images, tmp_path):
    export(linear(), tmp_path / "model.pt2")
    words = ["model.pt2", "--data", "images.npz", "--norm", "L2", "--eps", 0.08, "--audit", "--json"]
    done = run("evaluate", *words, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    exact = (images / WEIGHT.norm() > 0.08).float().mean().item()
    assert 0.2 < exact < 0.8
    audit = answer["audit"]
    assert (audit["clean_accuracy"], audit["worst_case_accuracy"], audit["passed"]) == (1, pytest.approx(exact), True)
    assert audit["accuracies"]["pgd-margin"] == audit["accuracies"]["autoattack"] == pytest.approx(exact)
    assert "in the L2 ball of radius 0.08" in Path(answer["report"]).read_text()
    again = run("evaluate", *words, cwd=tmp_path)
    assert (again.stdout, again.stderr) == (done.stdout, "")


@pytest.mark.slow
def test_any_module_is_audited_from_python_and_masking_is_found(images, tmp_path):
    class Rounding(nn.Sequential):
        def forward(self, x):
            return super().forward((255 * x).round() / 255 if x.max() > 0 else x)  # which cannot be exported

    answer = study.audit(Rounding(*linear()), str(tmp_path / "images.npz"), "8/255", store=tmp_path / "results")
    assert answer["audit"]["accuracies"]["fgsm"] == 1 > answer["audit"]["worst_case_accuracy"]
    assert not answer["audit"]["passed"]
    assert "gradient of exactly zero" in " ".join(answer["verdict"])


def test_what_cannot_be_audited_is_refused(images, tmp_path):
    def refused(model, message, data=str(tmp_path / "images.npz"), radii=("0.1",), attacks=()):
        with pytest.raises(BadInput, match=message):
            choose_attacks(exported_targets(model, Store(tmp_path), data, 10, 0), attacks, radii, None, 1, True)

    sound = export(linear(), tmp_path / "sound.pt2")
    refused("weights.pt", r"could run code; export the model first: .*torch\.export\.save")
    refused(sound, "name the test images with --data", data=None)
    refused(sound, "10 classes need", data="digits")
    refused(sound, "give the L∞ radius", radii=())
    refused(sound, "needs an encoder", attacks=["embedding"])
    refused(export(nn.Sequential(nn.Dropout(), linear()), tmp_path / "random.pt2"), "export it in eval mode")
