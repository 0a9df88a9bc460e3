"""The exported winner: where it lies in a study's folder, and whether it belongs in the registry."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from study.analysis.table import Audit
from study.cli import say
from study.ledger import Ledger

if TYPE_CHECKING:
    from trainables.method import Method


def model_folder(ledger: Ledger, trial: int) -> Path:
    return ledger.folder / "models" / f"trial-{trial}"


def is_promoted(ledger: Ledger, audit: Audit) -> bool:
    """Whether the audited trial belongs in the registry."""
    return audit.passed and model_folder(ledger, audit.trial).exists()


def export_winner(ledger: Ledger, trial: int, methods: Mapping[str, type["Method"]]) -> None:
    from study.export import export_model  # late, since it brings torch

    try:
        if not model_folder(ledger, trial).exists():
            export_model(ledger.checkpoint(trial), methods, model_folder(ledger, trial))
    except Exception as error:
        say(f"The winner cannot be saved as an MLflow model, so it is not registered: {error!r:.500}")


def discard_export(ledger: Ledger, trial: int) -> None:
    shutil.rmtree(model_folder(ledger, trial), ignore_errors=True)
