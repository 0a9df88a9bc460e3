"""Reading a `torch.export` file without `torch.export.load`."""

import io
import json
import os
import pickle
import zipfile

import pytest
import torch
import torchvision
from torch import nn

from trainables.errors import BadInput
from trainables.networks.exported import ExportedModel


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 4, 3, padding="same"), nn.Linear(64, 5)
        self.attention = nn.MultiheadAttention(32, 2, batch_first=True)
        self.scale = torch.tensor([2.0])

    def forward(self, x):
        a, b = self.first(x.mul_(self.scale)).clamp(max=torch.inf).chunk(2, 1)
        tokens = torch.einsum("nchw->nhw", a * b)[:, [0, 5]]
        return self.last(self.attention(tokens, tokens, tokens)[0].reshape(x.size(0) * 2 // 2, -1))


def exported(model, batch=2, dynamic=True):
    shapes = [{0: torch.export.Dim.AUTO}] if dynamic else None
    program = torch.export.export(model, (torch.rand(batch, 3, 32, 32),), dynamic_shapes=shapes)
    torch.export.save(program, content := io.BytesIO())
    return content.getvalue()


def edited(content, ending, edit):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)) if name.endswith(ending) else old.read(name))
    return result.getvalue()


@pytest.fixture(scope="module")
def plain():
    return exported(nn.Sequential(nn.Flatten(), nn.Linear(3072, 2)))


@pytest.mark.parametrize("build", [Odd, lambda: torchvision.models.resnet18(num_classes=5)], ids=["odd", "resnet"])
@pytest.mark.parametrize(("batch", "dynamic"), [(2, True), (3, False)])
def test_it_gives_the_modules_logits_and_gradients_for_any_batch(build, batch, dynamic):
    model = build().eval()
    read = ExportedModel(exported(model, batch, dynamic), "model.pt2")
    assert read.shape == (3, 32, 32)
    for size in (1, 7):
        x = torch.rand(size, 3, 32, 32, requires_grad=True)
        ours, theirs = read(x), model(x.clone())
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
        gradients = [torch.autograd.grad(logits.square().sum(), x)[0] for logits in (ours, theirs)]
        assert (gradients[0] - gradients[1]).norm() < 1e-2 * gradients[1].norm()


def test_a_file_that_runs_code_in_torchs_loader_runs_none_here(plain, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(MakesAFolder(), payload := io.BytesIO(), pickle_protocol=pickle.DEFAULT_PROTOCOL)
    content = edited(plain, "weight_0", lambda _: payload.getvalue())
    content = edited(content, "weights_config.json", lambda text: text.replace(b'pickle": false', b'pickle": true', 1))
    with pytest.raises(BadInput, match="as a pickle"):
        ExportedModel(content, "model.pt2")
    ExportedModel(edited(plain, "sample_inputs/model.pt", lambda _: payload.getvalue()), "model.pt2")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(Exception):  # noqa: B017  (it fails only after it has run the pickle)
        torch.export.load(io.BytesIO(content))
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "target", ["torch.os.mkdir", "torch.ops.aten.from_file.default", "torch.ops.aten.add.__class__"]
)
def test_only_operators_on_tensors_are_called(plain, target):
    def retarget(text):
        program = json.loads(text)
        program["graph_module"]["graph"]["nodes"][-1]["target"] = target
        return json.dumps(program)

    with pytest.raises(BadInput, match="no plain operator"):
        ExportedModel(edited(plain, "models/model.json", retarget), "model.pt2")


def test_another_kind_of_file_gets_the_lines_that_export_one(plain):
    with pytest.raises(BadInput, match=r"torch\.export\.export\(model\.eval"):
        ExportedModel(plain[:1000], "model.pt2")
