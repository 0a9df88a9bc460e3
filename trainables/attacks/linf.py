"""FGSM, BIM, PGD and CW-L∞ against a classifier: one loop, which drops an image once it is broken."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from trainables.attacks.pgd import Box, random_start

Model = Callable[[Tensor], Tensor]
"""Images in 0..1 to logits, in eval mode."""


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels, reduction="none")


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The best wrong logit less the right one. It cannot saturate as the cross-entropy does."""
    return logits.scatter(1, labels[:, None], -math.inf).amax(1) - logits.gather(1, labels[:, None])[:, 0]


LOSSES = {"cross-entropy": cross_entropy, "margin": margin}


@torch.no_grad()
def ascend(
    model: Model,
    x: Tensor,
    labels: Tensor,
    eps: float,
    generator: Generator,
    *,
    steps: int,
    stride: float = 0.25,
    restarts: int = 0,
    loss: str = "cross-entropy",
    drop: bool = True,
) -> Tensor:
    """For each image, the first iterate that is misclassified, or else the last. Steps are `stride` · eps long.

    With no `restarts` it starts at `x`, and otherwise at that many uniform points of the box in turn.
    Without `drop`, every image takes every step.
    """
    result, unbroken = x.clone(), torch.ones_like(labels, dtype=torch.bool)
    length = x.new_tensor(stride * eps)
    for _ in range(max(restarts, 1)):
        # Drawn for all images, so that none's starts depend on which others are left.
        start = x + eps * random_start(x, generator) if restarts else x
        rows = unbroken.nonzero()[:, 0]
        box = Box.around(x[rows], eps)
        current = earlier = start[rows].clamp(*box)
        for step in range(steps + 1):
            if not len(rows):
                break
            with torch.set_grad_enabled(step < steps):
                logits = model(current.requires_grad_())
                total = LOSSES[loss](logits, labels[rows]).sum()
            ended = broken = (logits.argmax(1) != labels[rows]) & drop
            following = current
            if step < steps:
                following = box.step(current, torch.autograd.grad(total, current)[0], length)
                # A step back to where it was before begins a cycle, which has nothing new to try.
                ended = broken | ((following == earlier).flatten(1).all(1) & drop)
            earlier = current
            if step == steps or ended.any():
                result[rows], unbroken[rows] = current, ~broken
                kept = (~ended).nonzero()[:, 0]
                rows, earlier, following, *bounds = (t.index_select(0, kept) for t in (rows, earlier, following, *box))
                box = Box(*bounds)
            current = following
    return result
