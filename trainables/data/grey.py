"""The 28×28 grey sets."""

import struct

import numpy as np
import torch
from torch import Tensor

from trainables.data.source import TASK, Source, cached, data_folder, download_if_missing
from trainables.data.splits import Split
from trainables.errors import BadInput
from trainables.randomness import stream

CLOTHES = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


def digits() -> Source:
    """The 5,000 MNIST images that mlxtend ships: 400, 50 and 50 of each class."""
    parsed = cached("digits", _parse_digits)
    everything = _split(parsed["pixels"], parsed["labels"])
    by_class = everything.labels[TASK].argsort(stable=True).view(10, -1)
    # Classes take turns, so that each split, and any first part of one, is balanced.
    rows = by_class[:, torch.randperm(by_class.shape[1], generator=stream("cpu", "digits"))].T.flatten()
    train, val, test = everything[rows[:4000]], everything[rows[4000:4500]], everything[rows[4500:]]
    return Source(train, test, val, mirrors=False, origin="mlxtend's MNIST sample")


def idx_files(torchvision_name: str) -> Source:
    """MNIST or FashionMNIST in torchvision's layout. Importing torchvision is slow, so it only downloads."""
    from mlxtend.data import loadlocal_mnist

    raw = data_folder() / torchvision_name / "raw"
    pairs = [(raw / f"{part}-images-idx3-ubyte", raw / f"{part}-labels-idx1-ubyte") for part in ("train", "t10k")]
    download_if_missing(torchvision_name, [path for pair in pairs for path in pair])
    splits = []
    for images, labels in pairs:
        try:
            splits.append(_split(*map(torch.from_numpy, loadlocal_mnist(images, labels))))
        except (OSError, ValueError, struct.error) as error:
            raise BadInput(f"cannot read {images} with its labels ({error}); delete {raw} to download again") from error
    if torchvision_name == "MNIST":
        return Source(train=splits[0], test=splits[1], mirrors=False)
    return Source(train=splits[0], test=splits[1], mirrors=True, class_names=CLOTHES)


def _parse_digits() -> dict[str, Tensor]:
    from mlxtend.data.mnist import DATA_PATH

    table = torch.from_numpy(np.loadtxt(DATA_PATH, delimiter=",", dtype=np.uint8))
    return {"pixels": table[:, :-1].contiguous(), "labels": table[:, -1].contiguous()}


def _split(pixels: Tensor, labels: Tensor) -> Split:
    return Split(pixels.view(-1, 1, 28, 28), {TASK: labels.long()})
