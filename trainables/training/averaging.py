"""A moving average of the weights, which is scored and saved in their place."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage:
    """It lasts for one phase, and covers the trained weights and batch norm's running statistics."""

    def __init__(self, method: nn.Module, decay: float) -> None:
        statistics = {name: buffer for name, buffer in method.named_buffers() if ".running_" in name}
        trained = {name: weight for name, weight in method.named_parameters() if weight.requires_grad}
        self.decay, self.live = decay, trained | statistics
        self.average: dict[str, Tensor] = {name: tensor.detach().clone() for name, tensor in self.live.items()}

    @torch.no_grad()
    def update(self, steps: int) -> None:
        """Call it after each of the phase's `steps`. The decay starts low, so that the first weights are soon gone."""
        decay = min(self.decay, (steps - 1) / (steps + 8))
        for name, tensor in self.live.items():
            self.average[name].lerp_(tensor, 1 - decay)

    @torch.no_grad()
    def swap(self) -> None:
        for name, tensor in self.live.items():
            own = tensor.clone()
            tensor.copy_(self.average[name])
            self.average[name] = own

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        self.swap()
        try:
            yield
        finally:
            self.swap()
