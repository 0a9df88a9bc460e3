"""The exported winner in a study's folder, which counts only while it is whole and made from today's checkpoint."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from study.base.console import say
from study.base.digests import file_digest
from study.storage.ledger import Ledger
from trainables.files import write_atomically

if TYPE_CHECKING:
    from trainables.method import Method

DIGESTS = "digests.json"
"""The file with the digests of an export's files, and of the checkpoint that it was made from."""


def model_folder(ledger: Ledger, trial: int) -> Path:
    return ledger.folder / "models" / f"trial-{trial}"


def is_exported(ledger: Ledger, trial: int) -> bool:
    folder = model_folder(ledger, trial)
    try:
        digests = json.loads((folder / DIGESTS).read_bytes())
        is_whole = all(file_digest(folder / name) == digest for name, digest in digests["files"].items())
        return is_whole and digests["checkpoint"] == file_digest(ledger.checkpoint(trial))
    except OSError, ValueError, KeyError, TypeError:
        return False


def export_winner(ledger: Ledger, trial: int, methods: Mapping[str, type[Method]]) -> None:
    if is_exported(ledger, trial):
        return
    from study.tracking.mlflow_model import export_model  # late, since it brings torch

    checkpoint, folder = ledger.checkpoint(trial), model_folder(ledger, trial)
    try:
        discard_export(ledger, trial)
        export_model(checkpoint, methods, folder)
        files = {str(path.relative_to(folder)): file_digest(path) for path in folder.rglob("*") if path.is_file()}
        write_atomically(folder / DIGESTS, json.dumps({"checkpoint": file_digest(checkpoint), "files": files}).encode())
    except Exception as error:
        say(f"The winner cannot be saved as an MLflow model, so it is not registered: {error!r:.500}")


def discard_export(ledger: Ledger, trial: int) -> None:
    shutil.rmtree(model_folder(ledger, trial), ignore_errors=True)
