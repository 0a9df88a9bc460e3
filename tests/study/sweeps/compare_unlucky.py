"""Arms that do well in the search and lose confirm seeds, and one whose network is constant."""

import math
from dataclasses import dataclass

import torch

from search_spaces import Scale, Sweep
from trainables.methods import VAE
from trainables.randomness import stream_seed


class Unlucky(VAE):
    @dataclass(frozen=True, kw_only=True)
    class Config(VAE.Config):
        fate: str = "sound"

    def __init__(self, config, shape):
        self.is_unlucky = torch.initial_seed() == stream_seed(10_001, "weights")
        super().__init__(config, shape)

    def loss(self, batch):
        terms = super().loss(batch)
        if self.is_unlucky and self.config.fate == "raises":
            torch.distributions.Normal(torch.tensor(math.nan), 1.0)
        if self.is_unlucky and self.config.fate == "diverges":
            terms["loss"] = terms["loss"] * math.nan
        return terms

    def encode(self, x):
        return super().encode(x) * (self.config.fate != "constant")


SMALL = {"epochs": 1, "encoder": "32", "decoder": "32", "train_size": 500, "val_size": 100, "test_size": 100}

sweep = Sweep(
    question="Does a lost seed make a claim?",
    method=Unlucky,
    axis={"fate": ["constant", "diverges", "raises"]},
    baselines=[VAE],
    scales={"quick": Scale(seeds=1, audit_size=0, settings=SMALL | {"eps": 0.005, "attack_steps": 2})},
)
