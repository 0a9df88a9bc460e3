"""The posterior collapse that a linear VAE's optimum has, which is known from the data's spectrum alone."""

from collections.abc import Mapping, Sequence
from typing import Any


def predicted_collapse(eigenvalues: Sequence[float], params: Mapping[str, Any]) -> float:
    """In percent: a latent collapses when its eigenvalue is at most σ². A learned σ² ends below them all."""
    latents = params["latent"]
    floor = 1e-10 * eigenvalues[0] if params["learn_sigma2"] else params["sigma2"]
    return 100 * (1 - sum(value > floor for value in eigenvalues[:latents]) / latents)
