"""What a named set's loader returns, and where its files live."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from trainables.data.splits import Split
from trainables.errors import BadInput
from trainables.files import write_atomically

TASK = "class"


class Pool(Protocol):
    """Labelled images that need not be decoded until some are taken."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Tensor) -> Split: ...


@dataclass(frozen=True)
class Source:
    train: Pool
    test: Pool
    val: Pool | None = None
    """Without one, validation images come off the end of `train`."""
    classes: dict[str, int] = field(default_factory=lambda: {TASK: 10})
    mirrors: bool | None = None
    class_names: list[str] | None = None
    origin: str | None = None
    """Where the images come from, in a set that has no official splits."""
    side: int = 0
    """The side that images are resized to unless the study names another; 0 keeps theirs."""


def data_folder() -> Path:
    return Path(os.environ.get("STUDY_DATA") or user_cache_path("robust-study")).expanduser()


def cached(name: str, decode: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    cache = data_folder() / f"{name}.safetensors"
    with suppress(OSError, SafetensorError):
        return load(cache.read_bytes())
    tensors = decode()
    with suppress(OSError):  # A read-only data folder only costs the decoding.
        cache.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cache, save(tensors))
    return tensors


def download_if_missing(torchvision_name: str, files: list[Path]) -> None:
    if not (missing := [path for path in files if not path.exists()]):
        return
    from torchvision import datasets

    try:
        with redirect_stdout(sys.stderr):
            getattr(datasets, torchvision_name)(data_folder(), download=True)
    except (OSError, RuntimeError) as error:
        raise BadInput(
            f"{missing[0]} is missing and the download failed ({str(error).strip().splitlines()[-1]}); "
            "put the unzipped files there, set STUDY_DATA, or use --data digits"
        ) from error
