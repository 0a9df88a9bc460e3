"""What repeated encoding and decoding does to an image: x₀ = x, xₜ₊₁ = g(m(xₜ)). As numbers and as pictures."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor

from trainables.data.splits import chunk_size
from trainables.evaluation.latent_model import LatentModel
from trainables.losses.gaussian import squared_error
from trainables.randomness import normal, stream

DRIFT_IMAGES = 200
PICTURE_IMAGES = 10


def round_trips(model: LatentModel, y: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the image xₜ and its posterior mean m(xₜ), for t = 0, 1, ..."""
    while True:
        mean = model.posterior(y).mean
        yield model.pixels.to_image(y), mean
        y = model.decode(mean)


def drift_scores(model: LatentModel, splits: Sequence[str], probe: Callable[[Tensor], Tensor]) -> dict[str, float]:
    scores: dict[str, float] = {}
    steps, rows = model.config.drift_steps, slice(min(DRIFT_IMAGES, chunk_size(model.data.shape)))
    for split in splits:
        trips = islice(round_trips(model, model.pixels.observe(model.data, split, rows).y), steps + 1)
        kept = {t: trip for t, trip in enumerate(trips) if t in (0, 1, steps)}
        _, first_mean = kept[0]
        reconstruction, _ = kept[1]
        last, last_mean = kept[steps]
        labels = getattr(model.data, split).first_labels[rows]
        found = {
            # Relative, since methods differ in the scale of their latents.
            "drift": (last_mean - first_mean).norm(dim=1).mean() / first_mean.norm(dim=1).mean().clamp(min=1e-12),
            "drift_sse": squared_error(last, reconstruction).mean(),
            "drift_accuracy": (probe(last_mean).argmax(1) == labels).double().mean(),
        }
        scores |= {f"{split}/{name}": value.item() for name, value in found.items()}
    return scores


def pictures(model: LatentModel, seed: int) -> dict[str, Tensor]:
    """Grids of validation images, each `[rows, columns, C, H, W]` in 0..1."""
    y = model.pixels.observe(model.data, "val", slice(PICTURE_IMAGES)).y
    steps = model.config.drift_steps
    shown = {0, 1, *(round(steps * part / 9) for part in range(1, 10))}
    images = [image for t, (image, _) in enumerate(islice(round_trips(model, y), steps + 1)) if t in shown]
    z = normal(stream(y.device, seed, "samples"), 2 * PICTURE_IMAGES, model.config.latent)
    return {
        "reconstructions": torch.stack(images[:2]),
        "samples": model.pixels.to_image(model.decode(z)).unflatten(0, (2, -1)),
        "drift": torch.stack(images, dim=1)[:2],
    }
