"""TRADES (Zhang, Yu, Jiao, Xing, El Ghaoui and Jordan, ICML 2019)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from trainables.attacks.pgd import pgd
from trainables.networks.modes import evaluating
from trainables.threat_model import ThreatModel

JITTER = 0.001
"""The attack starts this many standard normals from the image, since the KL has no gradient at the image itself."""


def divergence(clean: Tensor, attacked: Tensor) -> Tensor:
    """Return KL(p_clean ‖ p_attacked) for each image, from `[n, classes]` logits."""
    return (clean.softmax(1) * (clean.log_softmax(1) - attacked.log_softmax(1))).sum(1)


def trades(
    logits: Callable[[Tensor], Tensor],
    network: nn.Module,
    batch: dict[str, Tensor],
    threat: ThreatModel,
    *,
    beta: float,
    steps: int,
    reach: float = 2.5,
) -> dict[str, Tensor]:
    """L = CE(p(x), y) + β KL(p(x) ‖ p(x')), where x' maximises that KL with `network` in eval mode.

    `batch` has `x`, `labels`, and standard normal noise as `attack_start`. Gradients pass through both sides of the KL.
    """
    x = batch["x"]
    with evaluating(network):
        with torch.no_grad():
            target = logits(x)
        start = JITTER / max(threat.radius, JITTER) * batch["attack_start"]
        adversarial = pgd(lambda images: divergence(target, logits(images)), x, start, threat, steps, reach)
    clean = logits(x)
    kl = divergence(clean, logits(adversarial)).mean()
    return {"loss": F.cross_entropy(clean, batch["labels"]) + beta * kl, "trades_kl": kl}
