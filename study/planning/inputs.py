"""The files that a plan names: its data, a set to pretrain on, and pseudo-labels."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch

from study.base.digests import file_digest
from trainables.config import Params
from trainables.data.copies import count_overlap, identities, is_too_much
from trainables.data.named import DataSource, load_data, load_for_pretraining, with_its_unlabelled
from trainables.data.splits import Data
from trainables.errors import BadInput

MOST_CLUSTERS = 20_000


def load_inputs(
    source: DataSource, sizes: Mapping[str, int], required: Collection[str], fixed: Params
) -> tuple[Data, Params]:
    """The data, and the parameters that name files. Those are named by content, so that a file may move."""
    data, named = load_data(source, sizes, required, fixed.get("image_size", 0)), {}
    if (other := str(fixed.get("pretrain_data", "same"))) != "same":
        if other == "all":
            pretraining = with_its_unlabelled(data, source)
        else:
            pretraining = load_for_pretraining(other, sizes["train_size"], data.shape)
        _check_pretraining(other, pretraining, data)
        data, named["pretrain_data"] = replace(data, pretraining=pretraining), pretraining.name
    if (file := str(fixed.get("pseudo_labels", "none"))) != "none":
        labels = _pseudo_labels(Path(file).expanduser(), data.unlabelled)
        data, named["pseudo_labels"] = replace(data, pseudo_labels=labels), content_name(labels.numpy().tobytes())
    return data, dict(named)


def content_name(content: bytes) -> str:
    return f"sha256-{sha256(content).hexdigest()[:12]}"


def folder_name(folder: Path) -> str:
    """Name a folder of pretrained weights, or one such file, by its content."""
    files = (
        [folder] if folder.is_file() else sorted([*folder.glob("*.safetensors"), *folder.glob("*/model.safetensors")])
    )
    if not files:
        raise BadInput(f"backbone_weights={folder} holds no .safetensors file; give such a folder, hub or none")
    return content_name(" ".join(str(file_digest(file)) for file in files).encode())


def _check_pretraining(name: str, other: Data, data: Data) -> None:
    if other.shape != data.shape:
        raise BadInput(f"pretrain_data={name} has images of shape {other.shape}, and {data.name} has {data.shape}")
    held_out = identities(data.val) + identities(data.test)
    shared = count_overlap(held_out, identities(other.train))
    if is_too_much(shared, len(held_out)):
        raise BadInput(f"pretrain_data={name} holds {shared} of the images that {data.name} scores on; use another set")


def _pseudo_labels(file: Path, data: Data) -> torch.Tensor:
    try:
        with file.open("rb") as content:
            table = np.lib.format.read_array(content)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {file} ({error}); write it with numpy.save") from error
    rows = np.arange(len(data.train)) if data.source_rows is None else data.source_rows.numpy()
    whole = table.dtype.kind in "iub" or (table.dtype.kind == "f" and (table % 1 == 0).all())
    if not whole or table.ndim not in (1, 2) or not table.size or len(table) <= rows.max():
        raise BadInput(
            f"{file} holds {table.dtype} of shape {table.shape}; it needs a row of whole numbers for each "
            f"training image of {data.name}, at least {rows.max() + 1:,}"
        )
    heads = np.stack([np.unique(head, return_inverse=True)[1] for head in table[rows].reshape(len(rows), -1).T], 1)
    if (clusters := (heads.max(0) + 1).sum()) > MOST_CLUSTERS:
        raise BadInput(f"{file} has {clusters:,} clusters over its columns, and the limit is {MOST_CLUSTERS:,}")
    return torch.from_numpy(heads)
