"""One arm for each way in which a trial can go wrong."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path

import torch

from search_spaces import Scale, Sweep
from trainables.methods import VAE
from trainables.randomness import stream_seed


class Faulty(VAE):
    @dataclass(frozen=True, kw_only=True)
    class Config(VAE.Config):
        fault: str = "none"

    def __init__(self, config, shape):
        self.is_seed_one = torch.initial_seed() == stream_seed(1, "weights")
        super().__init__(config, shape)

    def loss(self, batch):
        fault, terms = self.config.fault, super().loss(batch)
        repaired = Path(os.environ["REPAIRED"]).exists()
        if fault == "raises" and not repaired:
            raise RuntimeError("a <b>planted</b> fault")
        if fault == "crashes" and self.is_seed_one and not repaired:
            os._exit(1)
        if fault == "one-seed-diverges" and self.is_seed_one:
            terms["loss"] = terms["loss"] * math.nan
        return terms


SMALL = {"epochs": 2, "encoder": "32", "decoder": "32", "train_size": 400, "val_size": 100, "attack_steps": 2}

faulty = Sweep(
    question="What happens when trials go wrong?",
    method=Faulty,
    axis={"fault": ["crashes", "none", "one-seed-diverges", "raises"]},
    objective="clean_accuracy",
    scales={"quick": Scale(seeds=3, settings=SMALL)},
)
