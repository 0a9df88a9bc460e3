"""An autoencoder's ELBO, its parts, and how many latents it uses."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from trainables.evaluation.latent_model import LatentModel
from trainables.losses.gaussian import kl_per_latent, squared_error
from trainables.randomness import normal, stream

COLLAPSE_KL = 0.01
COLLAPSE_SHARE = 0.01
ACTIVE_VARIANCE = 0.01


def collapse_percent(informed: Tensor) -> float:
    """(ε, δ)-collapse, from `[images, latents]` flags of KL ≥ ε: latents that inform on at most a share δ of images."""
    return 100 * (informed.sum(0) <= math.floor(COLLAPSE_SHARE * len(informed) + 1e-9)).double().mean().item()


def likelihood_scores(model: LatentModel, splits: Sequence[str], seed: int) -> dict[str, float]:
    """Score the training split and `splits`. The tuned σ² is always fitted on training images."""
    per_image = {split: _per_image(model, split, seed) for split in ("train", *splits)}
    n, sigma2 = model.n_pixels, model.sigma2.item()
    tuned = per_image["train"]["error"].double().mean().item() / n
    scores = {"train/sigma2": sigma2, "train/tuned_sigma2": tuned}
    for split, values in per_image.items():
        kl, shift = values["kl"].double(), values["shift"].double()
        elbo, tuned_elbo = _elbo(values, n, sigma2), _elbo(values, n, tuned)
        found: dict[str, Tensor | float] = {
            "elbo": elbo.mean(),
            "tuned_elbo": tuned_elbo.mean(),
            "kl": kl.mean(),
            "collapse_percent": collapse_percent(values["informed"]),
            "active_latents": (values["mean"].var(0, correction=0) > ACTIVE_VARIANCE).sum(),
        }
        if model.config.preprocessing == "logit":
            found["logit_elbo"] = (elbo - shift).mean()
        if split != "train":
            sse = values["sse"].double().mean()
            found |= {"sse": sse, "mse": sse / n, "elbo_error": elbo.std(correction=0) / math.sqrt(len(elbo))}
        scores |= {f"{split}/{name}": float(value) for name, value in found.items()}
    if not all(map(math.isfinite, scores.values())):
        raise FloatingPointError("the ELBO is not finite")
    return scores


def likelihood_by_image(model: LatentModel, split: str, seed: int) -> dict[str, Tensor]:
    values = _per_image(model, split, seed)
    elbo, sse = _elbo(values, model.n_pixels, model.sigma2.item()), values["sse"]
    found = {"elbo": elbo, "kl": values["kl"], "sse": sse, "mse": sse / model.n_pixels}
    return {f"{split}/{name}": of_images for name, of_images in found.items()}


def _elbo(values: dict[str, Tensor], n_pixels: int, sigma2: float) -> Tensor:
    error, kl, shift = (values[name].double() for name in ("error", "kl", "shift"))
    return shift - error / (2 * sigma2) - n_pixels / 2 * math.log(2 * math.pi * sigma2) - kl


def _per_image(model: LatentModel, split: str, seed: int) -> dict[str, Tensor]:
    parts = defaultdict(list)
    for rows in getattr(model.data, split).chunks():
        y, shift = model.pixels.observe(model.data, split, rows)
        q = model.posterior(y)
        kl = kl_per_latent(q)
        error = model.expected_error(y, q, normal(stream(y.device, seed, "elbo", split, rows.start), *q.mean.shape))
        found = {"error": error, "kl": kl.sum(1), "shift": shift, "informed": kl >= COLLAPSE_KL, "mean": q.mean}
        if split != "train":
            found["sse"] = squared_error(model.pixels.to_image(model.decode(q.mean)), model.pixels.to_image(y))
        for name, values in found.items():
            parts[name].append(values)
    return {name: torch.cat(values) for name, values in parts.items()}
