"""CIFAR, CelebA and STL-10, on small files in their real formats."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.datasets import STL10
from torchvision.transforms import Compose, PILToTensor, Resize

from trainables.data.named import load_data
from trainables.data.photos import CELEBA_TASKS
from trainables.errors import BadInput
from trainables.method import METHODS
from trainables.methods import LinearVAE
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

CAPS = {"train_size": 10**6, "val_size": 10**6, "test_size": 10**6}
CIFAR = {
    10: ("cifar-10-batches-py", [f"data_batch_{n}" for n in range(1, 6)], "test_batch", "batches.meta", ""),
    100: ("cifar-100-python", ["train"], "test", "meta", "fine_"),
}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY_DATA", str(tmp_path))


@pytest.mark.parametrize("classes", CIFAR)
def test_cifar(tmp_path, classes):
    name, train_files, test_file, meta, prefix = CIFAR[classes]
    (folder := tmp_path / name).mkdir()
    pixels, labels = np.random.default_rng(0).integers(256, size=(10, 3072), dtype=np.uint8), [*range(classes)][-10:]
    for file in [*train_files, test_file]:
        (folder / file).write_bytes(pickle.dumps({"data": pixels, f"{prefix}labels": labels}))
    (folder / meta).write_bytes(pickle.dumps({f"{prefix}label_names": list(map(str, range(classes)))}))

    data = load_data(f"cifar{classes}", CAPS)
    assert (data.classes, len(data.train), len(data.val)) == (
        {"class": classes},
        8 * len(train_files),
        2 * len(train_files),
    )
    assert torch.equal(data.test.images, torch.from_numpy(pixels).view(10, 3, 32, 32))
    assert data.test.labels["class"].tolist() == labels

    (folder / test_file).write_bytes((folder / test_file).read_bytes()[:100])
    with pytest.raises(BadInput, match=f"cannot read .*{name}"):
        load_data(f"cifar{classes}", CAPS)


@pytest.fixture
def celeba(tmp_path):
    """20 training, 2 validation and 4 test portraits. Odd ones smile, and are brighter inside a white frame."""
    (images := tmp_path / "celeba/img_align_celeba").mkdir(parents=True)
    names, attributes = [f"{n:06}.jpg" for n in range(26)], ["Bald", *reversed(CELEBA_TASKS)]
    for n, name in enumerate(names):
        portrait = Image.new("RGB", (178, 218), "white")
        portrait.paste((50 + 100 * (n % 2),) * 3, (8, 24, 170, 192))
        portrait.save(images / name, quality=95)

    def table(file, header, cells):
        lines = [*header, *(f"{name} {cells(n)}" for n, name in enumerate(names))]
        (images.parent / f"{file}.txt").write_text("\n".join(lines) + "\n")

    table("list_eval_partition", [], lambda n: (n >= 20) + (n >= 22))
    table("identity_CelebA", [], lambda n: n)
    table("list_bbox_celeba", ["26", "image_id x_1 y_1 width height"], lambda n: "1 2 3 4")
    table("list_landmarks_align_celeba", ["26", "lefteye_x lefteye_y"], lambda n: "1 2")
    table("list_attr_celeba", ["26", " ".join(attributes) + " "], lambda n: "-1 " * 8 + (" 1" if n % 2 else "-1"))
    return images


def test_celeba_is_cropped_and_has_a_task_per_attribute(celeba):
    data = load_data("celeba", CAPS)
    assert (data.shape, data.sizes) == ((3, 64, 64), {"train_size": 16, "val_size": 4, "test_size": 4})
    assert data.classes == dict.fromkeys(CELEBA_TASKS, 2)
    assert (data.test.labels["Smiling"].tolist(), data.test.labels["Male"].tolist()) == ([0, 1, 0, 1], [0] * 4)
    assert (data.test.images - torch.tensor([50, 150, 50, 150]).view(4, 1, 1, 1)).abs().max() < 8

    params = {"network": "resnet", "encoder": "4x4x4", "decoder": "4x4", "epochs": 2, "attack_steps": 1}
    update = Trial(Assignment(trial=0, method="avae", params=params, seed=0), METHODS, data).advance()
    assert update.points[-1].metrics["val/Male/robust_accuracy"] == 1
    with pytest.raises(BadInput, match="up to 4,096 values"):
        LinearVAE.check(LinearVAE.Config(), data)


def test_celeba_decodes_only_what_is_taken_and_only_once(celeba, monkeypatch):
    (celeba / "000010.jpg").write_bytes(b"no picture")
    few = CAPS | {"train_size": 8}
    fingerprint = load_data("celeba", few).fingerprint()
    with pytest.raises(BadInput, match=r"000010\.jpg"):
        load_data("celeba", CAPS)
    monkeypatch.delattr(Image, "open")
    assert load_data("celeba", few).fingerprint() == fingerprint


def test_stl10_is_what_torchvision_reads_at_cifars_size(tmp_path, monkeypatch):
    (folder := tmp_path / "stl10_binary").mkdir()
    for part in ("train", "test"):
        np.random.default_rng(0).integers(256, size=(10, 3, 12, 12), dtype=np.uint8).repeat(8, 2).repeat(8, 3).tofile(
            folder / f"{part}_X.bin"
        )
        np.arange(10, 0, -1, dtype=np.uint8).tofile(folder / f"{part}_y.bin")
    monkeypatch.setattr(STL10, "_check_integrity", lambda _: True)
    theirs, data = STL10(tmp_path, "test", transform=Compose([Resize(32), PILToTensor()])), load_data("stl10", CAPS)
    assert data.test.labels["class"].tolist() == [label for _, label in theirs]
    torch.testing.assert_close(data.test.images, torch.stack([image for image, _ in theirs]), rtol=0, atol=1)

    (folder / "test_X.bin").write_bytes(bytes(100))
    with pytest.raises(BadInput, match=r"cannot read .*test_X\.bin"):
        load_data("stl10", CAPS)
