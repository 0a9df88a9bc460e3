"""An `.npz`, a torch `Dataset`, `image_size`, unlabelled images and the mapped cache."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset, TensorDataset

from study.planning.inputs import load_inputs
from tests.trainables.datasets import CAPS, load, numbers, write_layout
from trainables.data import image_cache
from trainables.data.named import load_data
from trainables.errors import BadInput

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 6, 5, 3), np.uint8)
LABELS = np.arange(60) % 3


def assert_holds_the_images(data):
    known = {image.transpose(2, 0, 1).tobytes(): label for image, label in zip(IMAGES, LABELS, strict=True)}
    for split in (data.train, data.val, data.test):
        assert [known.pop(image.numpy().tobytes()) for image in split.images] == split.first_labels.tolist()
    assert not known


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": IMAGES, "labels": LABELS},
        {"X": IMAGES.transpose(0, 3, 1, 2) / np.float32(255), "y": np.eye(3)[LABELS]},
        {"images": np.asfortranarray(IMAGES.astype(">f8")), "labels": np.array([b"a", b"b", b"c"])[LABELS]},
        {"x_train": IMAGES[:40], "y_train": LABELS[:40, None], "x_test": IMAGES[40:], "y_test": LABELS[40:] * 1.0},
    ],
    ids=["plain", "fractions and one-hot", "fortran", "keras"],
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_gives_its_images_with_their_labels(tmp_path, arrays, save):
    save(tmp_path / "set.npz", **arrays)
    data = load(tmp_path / "set.npz")
    assert_holds_the_images(data)
    assert len(data.test) == (20 if "x_test" in arrays else 12)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": IMAGES, "arr_1": LABELS}, "needs x_train and y_train"),
        ({"images": IMAGES, "labels": LABELS[1:]}, "60 images in images and 59 in labels"),
        ({"images": IMAGES / 128 - 1, "labels": LABELS}, "leave out any normalisation"),
        ({"images": IMAGES.reshape(60, -1), "labels": LABELS}, r"shape \(60, 90\)"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "cannot read"),
    ],
)
def test_an_unclear_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(BadInput, match=message):
        load(tmp_path / "set.npz")


class Pets(torch.utils.data.Dataset):
    classes = ("dog", "cat", "bird")

    def __init__(self, item=lambda image, label: (Image.fromarray(image), label)):
        self.item = item

    def __len__(self):
        return 60

    def __getitem__(self, row):
        return self.item(IMAGES[row], LABELS[row])


@pytest.mark.parametrize(
    "dataset",
    [
        Pets(),
        Pets(lambda image, label: {"image": image, "label": label}),
        TensorDataset(torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255, torch.tensor(LABELS)),
        {"train": Subset(Pets(), range(40)), "test": Subset(Pets(), range(40, 60))},
    ],
    ids=["PIL", "dicts", "tensors", "splits"],
)
def test_a_dataset_gives_its_images_with_their_labels(dataset):
    data = load_data(dataset, CAPS)
    assert_holds_the_images(data)
    assert data.class_names == (["0", "1", "2"] if isinstance(dataset, TensorDataset) else ["dog", "cat", "bird"])


def test_a_changed_dataset_is_not_served_from_the_cache():
    inverted = load_data(Pets(lambda image, label: (255 - image, label)), CAPS)
    assert inverted.train.images.equal(255 - load_data(Pets(), CAPS).train.images)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (lambda image, label: (np.random.permutation(image), label), "take the random transforms out"),
        (lambda image, label: (image / 128 - 1, label), "leave out any normalisation"),
        (lambda image, label: image[99], "cannot read item 0 of Pets .IndexError"),
        (lambda image, label: ("a.png", label), "holds a str"),
    ],
)
def test_a_dataset_that_cannot_be_scored_is_refused(item, message):
    with pytest.raises(BadInput, match=message):
        load_data(Pets(item), CAPS)


def test_image_size_resizes_own_and_named_sets(digits):
    assert load_data(Pets(), CAPS, side=512).shape == (3, 512, 512)
    larger = load_data("digits", digits.sizes, side=56)
    halved = torch.nn.functional.avg_pool2d(larger.val.floats(slice(None)), 2)
    assert (halved - digits.val.floats(slice(None))).abs().mean() < 0.03
    assert larger.val.first_labels.equal(digits.val.first_labels)


def test_unlabelled_images_serve_pretraining_and_held_out_ones_never_do(tmp_path):
    write_layout(tmp_path / "set", "train/a", "train/b", "train/unlabeled", "unlabelled", "test/a", "test/unlabeled")
    data, _ = load_inputs(str(tmp_path / "set"), CAPS, (), {"pretrain_data": "all"})
    assert sorted(numbers(data.pretraining.train)) == sorted([*numbers(data.train), *range(200, 210), *range(300, 310)])
    data, _ = load_inputs(str(tmp_path / "set"), CAPS, (), {"pretrain_data": f"{tmp_path}/set/unlabelled"})
    assert numbers(data.pretraining.train) == list(range(300, 310))
    with pytest.raises(BadInput, match="it has none"):
        load_inputs("digits", CAPS, (), {"pretrain_data": "all"})


def test_large_splits_are_mapped_and_reach_another_machine_once(tmp_path, monkeypatch):
    in_memory = load_data(Pets(), CAPS)
    monkeypatch.setattr(image_cache, "MAPPED_BYTES", 1)
    monkeypatch.setattr(image_cache, "BLOCK_BYTES", 1000)
    monkeypatch.setenv("STUDY_DATA", str(tmp_path / "head"))
    data = load_data(Pets(), CAPS)
    assert data.fingerprint() == in_memory.fingerprint()
    sent = pickle.dumps(image_cache.without_mapped_images(data))
    assert data.train.images[0].numpy().tobytes() not in sent

    shutil.move(tmp_path / "head", tmp_path / "far")
    monkeypatch.setenv("STUDY_DATA", str(tmp_path / "node"))
    received = []

    def read(file, offset, length):
        received.append((tmp_path / "far" / file.name).read_bytes()[offset : offset + length])
        return received[-1]

    for _ in range(2):
        assert image_cache.with_mapped_images(pickle.loads(sent), read).fingerprint() == in_memory.fingerprint()
    assert sum(map(len, received)) == IMAGES.size
