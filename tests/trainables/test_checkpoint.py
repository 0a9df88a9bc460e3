import pytest
import torch
from safetensors.torch import save

import trainables
from trainables.checkpoint import final_checkpoint, from_bytes, to_bytes
from trainables.data.named import load_data
from trainables.errors import BadInput
from trainables.evaluation.scores import fit_classifiers
from trainables.methods import VAE


@pytest.fixture(scope="module")
def content():
    data = load_data("color-digits", {"train_size": 100, "val_size": 10, "test_size": 10})
    method = VAE.create({"latent": 4, "encoder": "8", "decoder": "none"}, data.shape, 0)
    method.prepare(data)
    return final_checkpoint(method, fit_classifiers(method, data), seed=0)


def load(tmp_path, content, task=None):
    (tmp_path / "file").write_bytes(content)
    return trainables.load(str(tmp_path / "file"), task)


def test_each_task_has_a_probe(tmp_path, content):
    images = torch.rand(1, 3, 28, 28)
    assert load(tmp_path, content)(images).shape == (1, 10)
    assert load(tmp_path, content, "color")(images).shape == (1, 7)
    with pytest.raises(BadInput, match="nearest is 'color'"):
        load(tmp_path, content, "colour")


def test_loading_leaves_the_callers_random_state_alone(tmp_path, content):
    state = torch.get_rng_state()
    load(tmp_path, content)
    assert torch.equal(state, torch.get_rng_state())


def test_a_torn_foreign_pickled_or_absent_file_is_named(tmp_path, content):
    torch.save({"weight": torch.ones(1)}, tmp_path / "pickle")
    for bad in (content[:-10], b"", save({"weight": torch.ones(1)}), (tmp_path / "pickle").read_bytes()):
        with pytest.raises(BadInput, match="file is not a finished trial's checkpoint"):
            load(tmp_path, bad)
    with pytest.raises(BadInput, match="absent is not"):
        trainables.load(tmp_path / "absent")


@pytest.mark.parametrize(("change", "advice"), [({"method": "mine"}, "import the file"), ({"format": 2}, "upgrade")])
def test_an_unknown_method_or_format_says_what_to_do(tmp_path, content, change, advice):
    tensors, description = from_bytes(content)
    with pytest.raises(BadInput, match=advice):
        load(tmp_path, to_bytes(tensors, description | change))
