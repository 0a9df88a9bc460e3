"""Colour channel perturbation (Kantipudi, Dubey and Chakraborty, 2020), which never queries the model."""

import torch
from torch import Generator, Tensor

from trainables.attacks.losses import Model
from trainables.errors import BadInput
from trainables.threat_model import ThreatModel

SCALE = 2.0


def mix_channels(x: Tensor, matrix: Tensor) -> Tensor:
    require_color(x.shape[1])
    return torch.einsum("ij,njhw->nihw", SCALE / 3 * matrix, x).clamp(0, 1)


def color(model: Model, x: Tensor, labels: Tensor, threat: ThreatModel, generator: Generator) -> Tensor:
    """One uniform random matrix for all images."""
    return mix_channels(x, x.new_empty(3, 3).uniform_(generator=generator))


def require_color(channels: int) -> None:
    if channels != 3:
        raise BadInput(f"the color attack mixes three channels, and these images have {channels}")
