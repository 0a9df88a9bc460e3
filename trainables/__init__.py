"""How a trial is trained and scored."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn


def load(checkpoint: str | PathLike[str], task: str | None = None) -> nn.Module:
    """Return an eval-mode module that maps `[n, C, H, W]` images in 0..1 to logits.

    `task` picks the probe on data with several; the default is the first. The module's `encoder`
    maps the same images to features. No code in the checkpoint is run.
    """
    # Imported here so that commands which train nothing do not pay for torch.
    from trainables.checkpoint import load_classifier

    return load_classifier(checkpoint, task)
