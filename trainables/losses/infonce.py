"""Asymmetric InfoNCE (Yu et al., "Adversarial Contrastive Learning via Asymmetric InfoNCE", ECCV 2022).

A row is one view of one image, and the last view is adversarial. A row's positives are its image's other views, and
its negatives are all rows of other images.

    alpha   the share of a clean-adversarial pair's pull that moves the clean side (inferior positives)
    gamma   the weight of clean-adversarial pairs
    tau     the class prior: the chance that a negative has the row's class. It is not the temperature
    beta    how steeply a negative's weight grows with its similarity (hard negatives)

`advcl` and `rocl` are the authors' two released losses, with the departures that docs/contrastive.md lists.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from trainables.errors import BadInput, unknown

VARIANTS = ("standard", "advcl", "rocl")
ADVCL_BASE_TEMPERATURE = 0.07
"""The released AdvCL loss is scaled by its temperature over this one."""
Scalar = float | Tensor


class Contrast(NamedTuple):
    loss: Tensor
    floor_share: Tensor
    """The share of rows whose debiased negatives fell to their floor, where they pass no gradient."""


def a_infonce(
    views: Tensor,
    *,
    variant: str = "standard",
    temperature: float = 0.5,
    alpha: Scalar | None = None,
    gamma: Scalar = 1.0,
    tau: float | None = None,
    beta: float | None = 1.0,
) -> Contrast:
    """Return the loss of `[V, B, D]` raw embeddings (views, images, width), in float32 or better.

    `alpha=None` turns inferior positives off, and `tau=None` turns hard negatives off.
    With both off, two views and `gamma` at 1, `standard` is SimCLR's loss.
    """
    _check(views, variant, temperature, tau)
    n_views, n_images, _ = views.shape
    x = views.flatten(0, 1).to(torch.promote_types(views.dtype, torch.float32))
    z = x / (x.norm(dim=1, keepdim=True) + 1e-8) if variant == "rocl" else F.normalize(x)

    def against(keys: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `[V, V]` losses of each pair of views, summed over images, and which rows are at the floor."""
        with torch.autocast(z.device.type, enabled=False):
            logits = (z / temperature @ keys.T).view(n_views, n_images, n_views, n_images)
        if tau is None:
            return _plain(logits, variant).sum(2), z.new_zeros(1)
        debiased = _debiased if variant == "standard" else _debiased_as_released
        losses, floored = debiased(logits, variant, temperature, tau, beta or 0.0)
        return losses.sum(2), floored

    pairs, floored = against(z.detach() if variant == "rocl" else z)
    clean = pairs[:-1, :-1].triu(1).sum() + pairs[:-1, :-1].tril(-1).sum()
    if alpha is not None and variant != "rocl":
        pairs, _ = against(z.detach())  # one-sided: each term moves its own row only
    to_adversarial, to_clean = pairs[:-1, -1].sum(), pairs[-1, :-1].sum()

    if alpha is not None:
        weight = gamma if variant == "rocl" else 2 * gamma
        mixed = weight * (alpha * to_adversarial + (1 - alpha) * to_clean)
    elif variant == "advcl":
        mixed = (gamma + gamma**2) * to_clean
    elif variant == "rocl":
        mixed = to_adversarial + to_clean
    else:
        mixed = gamma * (to_adversarial + to_clean)

    if variant == "rocl":
        scale = 1.0
    elif variant == "advcl":
        scale = temperature / ADVCL_BASE_TEMPERATURE / (n_views - 1)
    else:
        scale = 1 / (n_views - 1)
    return Contrast(scale * (clean + mixed) / len(z), floored.to(z.dtype).mean())


# Below, logits are [V, B, V, B] and pair losses [V, V, B], whose entries for a view with itself are never read.


def _plain(logits: Tensor, variant: str) -> Tensor:
    total = logits.masked_fill(_itself(logits), -math.inf).flatten(2).logsumexp(2)[:, None]
    if variant == "rocl":
        return -(_same_image(logits).exp() / (total.exp() + 1e-8) + 1e-8).log()
    return total - _same_image(logits)


def _debiased(logits: Tensor, _variant: str, temperature: float, tau: float, beta: float) -> tuple[Tensor, Tensor]:
    """l = -s + log(M p + G), with G = max((Σ w exp(s) - τ N p) / (1 - τ), N exp(-1/t)) and w ∝ exp(β s)."""
    n_views, n_images = logits.shape[:2]
    n_negatives = n_views * (n_images - 1)
    # Relative to each row's largest logit, so that no temperature overflows.
    others = logits.masked_fill(_itself(logits), -math.inf)
    shift = others.detach().amax((2, 3))
    exps = (others - shift[..., None, None]).exp()
    positives = _same_image(exps).sum(1)
    weights = n_negatives * (beta * logits).masked_fill(~_negative(logits), -math.inf).flatten(2).softmax(2)
    estimate = ((weights * exps.flatten(2)).sum(2) - tau * n_negatives * positives / (n_views - 1)) / (1 - tau)
    floor = n_negatives * (-1 / temperature - shift).exp()
    total = (positives + estimate.clamp(min=floor)).log() + shift
    return total[:, None] - _same_image(logits), estimate < floor


def _debiased_as_released(logits: Tensor, variant: str, _t: float, tau: float, beta: float) -> tuple[Tensor, Tensor]:
    n_views, n_images = logits.shape[:2]
    n_negatives = n_views * (n_images - 1)
    if variant == "advcl":
        logits = logits - logits.detach().amax((2, 3), keepdim=True)
    exps = logits.exp()
    positive = _same_image(exps.masked_fill(_itself(logits), 0)).sum(1) / (n_views - 1)
    negatives = exps * _negative(logits)
    hardness = (negatives + 1e-9) ** beta
    weighted = (hardness * negatives / hardness.mean((2, 3))).sum((2, 3))  # by the column's mean, not the row's
    estimate, floor = (weighted - tau * n_negatives * positive) / (1 - tau), n_negatives * math.exp(-2)
    total = (positive + estimate.clamp(min=floor)).log()
    return (total[None] if variant == "advcl" else total[:, None]) - _same_image(logits), estimate < floor


def _same_image(table: Tensor) -> Tensor:
    return table.diagonal(dim1=1, dim2=3)


def _itself(logits: Tensor) -> Tensor:
    return torch.eye(logits.shape[0] * logits.shape[1], dtype=torch.bool, device=logits.device).view_as(logits)


def _negative(logits: Tensor) -> Tensor:
    return ~torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)[None, :, None]


def _check(views: Tensor, variant: str, temperature: float, tau: float | None) -> None:
    if variant not in VARIANTS:
        raise unknown("variant", variant, VARIANTS)
    if views.ndim != 3 or min(views.shape[:2]) < 2:
        raise BadInput(f"views must be [V, B, D] with at least two views and two images, not {list(views.shape)}")
    if temperature <= 0:
        raise BadInput(f"the temperature must be above 0, not {temperature}")
    if tau is not None and not 0 <= tau < 1:
        raise BadInput(f"tau is the class prior, at least 0 and under 1, not {tau}")
