"""Networks from images to logits."""

from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.splits import Shape
from trainables.errors import BadInput
from trainables.networks.modes import evaluating


class Headed(nn.Module):
    """A backbone, then a linear classifier."""

    def __init__(self, backbone: Any, classes: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, nn.Linear(backbone.features, classes)

    def features(self, x: Tensor) -> Tensor:
        return self.backbone(x.contiguous(memory_format=torch.channels_last), 0)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))


def require_logits(network: object, name: str, shape: Shape, classes: int) -> None:
    """Raise `BadInput` unless this is a module that gives a logit for each class. It also fills in lazy layers."""
    if not isinstance(network, nn.Module):
        raise BadInput(f"{name} must be an nn.Module, and is {type(network).__name__}")
    try:
        with evaluating(network), torch.no_grad():
            logits = network(torch.zeros(2, *shape))
    except (RuntimeError, ValueError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(f"{name} cannot take images of shape {shape} ({cause})") from error
    if not isinstance(logits, Tensor):
        raise BadInput(f"{name} must give one tensor of logits, and gives a {type(logits).__name__}")
    if logits.shape != (2, classes):
        raise BadInput(f"{name} gives {list(logits.shape)} for two images, and {classes} classes need [2, {classes}]")
