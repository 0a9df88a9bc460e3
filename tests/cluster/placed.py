"""Slow enough to lose a node under, and it logs where each epoch ran and whose code it was."""

import time

import torch
from whereabouts import facts

from search_spaces import Scale, Sweep
from search_spaces.recipes import AVAE_SMOKE
from trainables.methods import AVAE


class Placed(AVAE):
    def loss(self, batch):
        time.sleep(0.04)
        return super().loss(batch) | {name: torch.tensor(float(fact)) for name, fact in facts().items()}


placed = Sweep(
    question="Where do trials run?",
    method=Placed,
    axis={"rho": [0.5, 0.9]},
    scales={"paper": Scale(seeds=5, confirm_seeds=1, audit_size=10, settings=AVAE_SMOKE | {"epochs": 12})},
)
