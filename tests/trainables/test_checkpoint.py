import pytest
import torch
from safetensors.torch import save

import trainables
from trainables.checkpoint import from_bytes, scored_checkpoint, to_bytes
from trainables.data.named import load_data
from trainables.errors import BadInput
from trainables.evaluation.scores import score_alone
from trainables.methods import VAE
from trainables.objective import ELBO


@pytest.fixture(scope="module")
def content():
    data = load_data("color-digits", {"train_size": 100, "val_size": 10, "test_size": 10})
    method = VAE.create({"latent": 4, "encoder": "8", "decoder": "none"}, data.shape, 0)
    method.prepare(data)
    return scored_checkpoint(method, score_alone(method, data, ["val"], 0, ELBO).classifiers, seed=0)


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


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_torn_foreign_pickled_or_absent_file_is_named_and_nothing_is_unpickled(tmp_path, content):
    torch.save(Trap(tmp_path / "sprung"), tmp_path / "pickle")
    tensors, description = from_bytes(content)
    for bad, cause in [
        *((content[:length], "file is cut short") for length in (0, 5, 100, -10)),
        ((tmp_path / "pickle").read_bytes(), "not a safetensors file"),
        (save(tensors), "not a checkpoint of a study"),
        (save(tensors, {"robust-study": "[1"}), "not a checkpoint of a study"),
        (to_bytes(tensors, {"steps": 3}), "unfinished trial"),
        (to_bytes({}, description), "does not fit its method"),
        (to_bytes(tensors, description | {"params": {"latent": 5}}), "does not fit its method"),
    ]:
        with pytest.raises(BadInput, match=cause):
            load(tmp_path, bad)
    assert not (tmp_path / "sprung").exists()
    for path, cause in [(tmp_path / "absent", "No such file"), (tmp_path, "Is a directory")]:
        with pytest.raises(BadInput, match=cause):
            trainables.load(path)


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"method": "mine", "built_in": False}, "import the file"),
        ({"method": "later"}, "upgrade"),
        ({"format": 2}, "upgrade"),
    ],
)
def test_an_unknown_method_or_format_says_what_to_do(tmp_path, content, change, advice):
    tensors, description = from_bytes(content)
    with pytest.raises(BadInput, match=advice):
        load(tmp_path, to_bytes(tensors, description | change))
