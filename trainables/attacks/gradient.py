"""FGSM, BIM, PGD and PGD on the margin against a classifier: one loop, which drops an image once it is broken."""

import torch
from torch import Generator, Tensor

from trainables.attacks.losses import LOSSES, Model
from trainables.threat_model import ThreatModel


@torch.no_grad()
def ascend(
    model: Model,
    x: Tensor,
    labels: Tensor,
    threat: ThreatModel,
    generator: Generator,
    *,
    steps: int,
    stride: float = 0.25,
    restarts: int = 0,
    loss: str = "cross-entropy",
    drop: bool = True,
) -> Tensor:
    """Return for each image the first iterate that is misclassified, or else the last.

    A step is `stride` radii long. With no `restarts` the attack starts at `x`, and otherwise at that many uniform
    points of the ball in turn. Without `drop`, every image takes every step.
    """
    result = x.clone()
    unbroken = torch.ones_like(labels, dtype=torch.bool)
    length = x.new_tensor(stride * threat.radius)
    for _ in range(max(restarts, 1)):
        # Drawn for all images, so that an image's start does not depend on which others are left.
        start = threat.start(x, threat.random_offset(x, generator)) if restarts else x
        rows = unbroken.nonzero()[:, 0]
        ball = threat.ball(x[rows])
        current = previous = threat.project(start[rows], ball)
        for step in range(steps + 1):
            if not len(rows):
                break
            is_last = step == steps
            with torch.set_grad_enabled(not is_last):
                logits = model(current.requires_grad_())
                total = LOSSES[loss](logits, labels[rows]).sum()
            broken = (logits.argmax(1) != labels[rows]) & drop
            if is_last:
                result[rows], unbroken[rows] = current, ~broken
                break
            (gradient,) = torch.autograd.grad(total, current)
            following = threat.project(threat.step(current, gradient, length), ball)
            # A step back to where it was before begins a cycle, which has nothing new to try.
            cycling = (following == previous).flatten(1).all(1) & drop
            ended = broken | cycling
            if ended.any():
                result[rows], unbroken[rows] = current, ~broken
                kept = (~ended).nonzero()[:, 0]
                rows, current, following = (tensor.index_select(0, kept) for tensor in (rows, current, following))
                ball = tuple(tensor.index_select(0, kept) for tensor in ball)
            previous, current = current, following
    return result
