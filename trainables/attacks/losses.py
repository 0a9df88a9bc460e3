"""What attacks on a classifier raise. Each takes `[n, classes]` logits and `[n]` labels, and returns `[n]`."""

import math
from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

Model = Callable[[Tensor], Tensor]
"""Images in 0..1 to logits, in eval mode."""
Loss = Callable[[Tensor, Tensor], Tensor]


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels, reduction="none")


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The best wrong logit less the right one. It cannot saturate as the cross-entropy does."""
    right = labels[:, None]
    return logits.scatter(1, right, -math.inf).amax(1) - logits.gather(1, right)[:, 0]


LOSSES: dict[str, Loss] = {"cross-entropy": cross_entropy, "margin": margin}
