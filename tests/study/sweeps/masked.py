"""Encoders that only look robust."""

from dataclasses import dataclass

from search_spaces import Scale, Sweep
from search_spaces.recipes import AVAE_SMOKE
from trainables.config import one_of
from trainables.methods import VAE


class Masked(VAE):
    @dataclass(frozen=True, kw_only=True)
    class Config(VAE.Config):
        trick: str = one_of("none", "rounds", "collapses")

    def encode(self, x):
        tricks = {"none": x, "rounds": (255 * x).round() / 255, "collapses": 0 * x}
        return super().encode(tricks[self.config.trick])


SMALL = {key: value for key, value in AVAE_SMOKE.items() if key != "decoder_noise"}

masked = Sweep(
    question="Does hiding the gradient win?",
    method=Masked,
    axis={"trick": ["none", "rounds"]},
    scales={"quick": Scale(seeds=1, confirm_seeds=2, audit_size=40, settings=SMALL | {"eps": 0.2})},
)
