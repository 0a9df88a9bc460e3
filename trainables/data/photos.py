"""CIFAR and CelebA, read by torchvision."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainables.data.source import TASK, Source, cached, data_folder, download_if_missing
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
CELEBA_CROP, CELEBA_SIDE = 148, 64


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
    return Source(train, test, classes={TASK: classes})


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
            pools.append(Portraits([folder / "img_align_celeba" / name for name in part.filename], labels))
    except (OSError, ValueError, IndexError) as error:
        raise BadInput(f"cannot read the tables in {folder} ({error}); delete it to download again") from error
    return Source(pools[0], pools[1], classes=dict.fromkeys(CELEBA_TASKS, 2))


@dataclass(frozen=True)
class Portraits:
    """Decodes only the images that a study takes, once."""

    files: list[Path]
    labels: dict[str, Tensor]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: slice | Tensor) -> Split:
        files = [self.files[row] for row in torch.arange(len(self))[rows].tolist()]

        def decode() -> dict[str, Tensor]:
            with ThreadPoolExecutor() as threads:
                pixels = np.stack(list(threads.map(_portrait, files)))
            return {"images": torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()}

        try:
            stamps = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
        except OSError as error:
            raise BadInput(f"cannot read {error.filename} ({error.strerror})") from error
        images = cached(f"celeba-{sha256(repr(stamps).encode()).hexdigest()[:16]}", decode)["images"]
        return Split(images, {task: labels[rows].clone() for task, labels in self.labels.items()})


def _portrait(file: Path) -> np.ndarray:
    from PIL import Image
    from torchvision.transforms.functional import center_crop, resize

    try:
        with Image.open(file) as image:
            return np.asarray(resize(center_crop(image.convert("RGB"), CELEBA_CROP), [CELEBA_SIDE, CELEBA_SIDE]))
    except OSError as error:
        raise BadInput(f"cannot read {file} ({error})") from error
