"""Trials slow enough to interrupt in the middle, on any machine.

With CRAWL set, those above the lowest rho take 20 s more after their first epoch, so a stop finds one running.
"""

import os
import time

from search_spaces import Scale, Sweep
from trainables.methods import AVAE


class Paced(AVAE):
    rows_seen = 0

    def batch(self, rows, generator):
        time.sleep(0.06)
        if "CRAWL" in os.environ and self.config.rho > 0.5 and self.rows_seen >= self.config.train_size:
            time.sleep(1)
        self.rows_seen += len(rows)
        return super().batch(rows, generator)


SMALL = {"epochs": 4, "encoder": "32", "decoder": "32", "batch_norm": True, "decoder_noise": True, "attack_steps": 2}
SMALL["eps"] = 0.02  # at 0.1 no image withstands the attack, and the study has no answer

paced = Sweep(
    question="Does an interruption leave a trace?",
    method=Paced,
    axis={"rho": [0.5, 0.9, 0.99]},
    scales={"quick": Scale(seeds=2, settings={**SMALL, "train_size": 400, "val_size": 100, "test_size": 100})},
)
