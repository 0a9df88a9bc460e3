"""CIFAR, CelebA and STL-10, in torchvision's layout."""

import pickle

import numpy as np
import torch

from trainables.data.encoded import Encoded, Files
from trainables.data.source import TASK, Source, data_folder, download_if_missing
from trainables.data.splits import Split
from trainables.errors import BadInput

CELEBA_TASKS = (
    "Smiling",
    "Male",
    "Young",
    "Mouth_Slightly_Open",
    "Wearing_Lipstick",
    "Eyeglasses",
    "Bangs",
    "Blond_Hair",
)
"""Each costs a probe and an attack, so these stand for the 40 attributes."""
CELEBA_CROP, CELEBA_SHAPE = 148, (3, 64, 64)
STL10_CLASSES = ["airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"]


def cifar(classes: int) -> Source:
    from torchvision import datasets

    official = getattr(datasets, f"CIFAR{classes}")
    folder = data_folder() / official.base_folder
    files = [name for name, _ in official.train_list + official.test_list] + [official.meta["filename"]]
    download_if_missing(official.__name__, [folder / name for name in files])
    # Downloads are checked; files that are already there, a subset say, are taken as they are.
    lists = {part: [[name, None] for name, _ in getattr(official, part)] for part in ("train_list", "test_list")}
    reader = type("Unchecked", (official,), lists | {"meta": official.meta | {"md5": None}})
    try:
        parts = [reader(data_folder(), train=train) for train in (True, False)]
    except (OSError, EOFError, KeyError, ValueError, pickle.UnpicklingError) as error:
        raise BadInput(f"cannot read {folder} ({error!r}); delete it to download again") from error
    train, test = (
        Split(torch.from_numpy(part.data).permute(0, 3, 1, 2).contiguous(), {TASK: torch.tensor(part.targets)})
        for part in parts
    )
    return Source(train, test, classes={TASK: classes}, mirrors=True, class_names=parts[0].classes)


def celeba() -> Source:
    from torchvision.datasets import CelebA

    folder = data_folder() / CelebA.base_folder
    tables = [(file_id, None, name) for file_id, _, name in CelebA.file_list if name.endswith(".txt")]
    download_if_missing("CelebA", [folder / "img_align_celeba", *(folder / name for *_, name in tables)])
    reader, pools = type("Unchecked", (CelebA,), {"file_list": tables}), []
    try:
        for split in ("train", "test"):
            part = reader(data_folder(), split)
            labels = {task: part.attr[:, part.attr_names.index(task)] for task in CELEBA_TASKS}
            files = Files([folder / "img_align_celeba" / name for name in part.filename])
            pools.append(Encoded(files, labels, torch.arange(len(files.paths)), CELEBA_SHAPE, CELEBA_CROP))
    except (OSError, ValueError, IndexError) as error:
        raise BadInput(f"cannot read the tables in {folder} ({error}); delete it to download again") from error
    names = [f"not {CELEBA_TASKS[0]}", CELEBA_TASKS[0]]
    return Source(pools[0], pools[1], classes=dict.fromkeys(CELEBA_TASKS, 2), mirrors=True, class_names=names)


def stl10() -> Source:
    """The labelled images, by default at CIFAR's size. torchvision would also checksum 2.6 GB of unlabelled ones."""
    folder = data_folder() / "stl10_binary"
    pairs = [(folder / f"{part}_X.bin", folder / f"{part}_y.bin") for part in ("train", "test")]
    download_if_missing("STL10", [path for pair in pairs for path in pair])
    splits = []
    for images, labels in pairs:
        try:
            classes = torch.from_numpy(np.fromfile(labels, np.uint8)).long() - 1
            by_column = torch.from_numpy(np.fromfile(images, np.uint8).reshape(len(classes), 3, 96, 96))
        except (OSError, ValueError) as error:
            raise BadInput(
                f"cannot read {images} with its labels ({error}); delete {folder} to download again"
            ) from error
        splits.append(Split(by_column.mT, {TASK: classes}))
    return Source(splits[0], splits[1], mirrors=True, class_names=STL10_CLASSES, side=32)
