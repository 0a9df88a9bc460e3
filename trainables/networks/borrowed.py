"""Any method's encoder as a backbone."""

from typing import Any

import torch
from torch import Tensor, nn

from trainables.networks.modes import evaluating


class BorrowedEncoder(nn.Module):
    def __init__(self, method: Any) -> None:
        super().__init__()
        self.method = method
        with evaluating(method), torch.no_grad():
            self.features = method.encode(torch.zeros(2, *method.shape)).shape[1]

    def forward(self, x: Tensor, norm: int) -> Tensor:
        return self.method.encode(x.contiguous())
