"""The Smooth Encoder and the AVAE together (Cemgil et al., NeurIPS 2020)."""

from dataclasses import dataclass

from trainables.methods.avae import AVAE
from trainables.methods.se import SE


class SEAVAE(SE, AVAE):
    """L = L_VAE + A + S: two more latents, each tied to z with the same ρ."""

    name = "se_avae"

    @dataclass(frozen=True, kw_only=True)
    class Config(SE.Config, AVAE.Config):
        pass
