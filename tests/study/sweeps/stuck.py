"""One trial whose first step takes ten minutes, as a long compilation might. It leaves a file when it gets there."""

import time
from pathlib import Path

from search_spaces import Scale, Sweep
from trainables.methods import AVAE

SIGN = Path.cwd() / "stuck"


class Stuck(AVAE):
    def batch(self, rows, generator):
        if self.config.train_size == len(rows):  # in training, and not in a check before it
            SIGN.touch()
            time.sleep(600)
        return super().batch(rows, generator)


SMALL = {"encoder": "32", "decoder": "32", "batch_size": 100, "train_size": 100, "val_size": 100, "test_size": 100}

stuck = Sweep(
    question="Can a worker keep a launch from stopping?",
    method=Stuck,
    axis={"rho": [0.5]},
    scales={"quick": Scale(seeds=1, settings=SMALL)},
)
