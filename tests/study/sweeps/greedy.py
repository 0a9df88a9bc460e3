"""Arms that claim memory in a mock container. A claim is a file, named by its process, that holds a number of GB."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from search_spaces import Scale, Sweep
from trainables.methods import VAE


def claim(name, gigabytes):
    """Returns only once the claims fit in the container, so that Ray has the time to notice when they do not."""
    claims = Path(os.environ["CLAIMS"])
    (claims / f"{os.getpid()}-{name}-{gigabytes}").touch()
    while True:
        parts = [file.name.split("-") for file in claims.iterdir()]
        if sum(int(size) for pid, _, size in parts if psutil.pid_exists(int(pid))) < int(os.environ["ROOM"]):
            return
        time.sleep(0.05)


class Greedy(VAE):
    @dataclass(frozen=True, kw_only=True)
    class Config(VAE.Config):
        kind: str = "modest"

    def loss(self, batch):
        if self.config.kind == "leaks":
            print("one more step")
            claim(time.time_ns(), 1)
        elif self.config.kind != "modest":  # It fits alone, but leaves its worker too full for another such trial.
            claim(self.config.kind, 2)
        return super().loss(batch)


SMALL = {"epochs": 1, "encoder": "32", "decoder": "32", "train_size": 400, "val_size": 100, "attack_steps": 2}

greedy = Sweep(
    question="Does a leak fail only its own trial?",
    method=Greedy,
    axis={"kind": ["ample", "big", "heavy", "leaks", "modest"]},
    objective="clean_accuracy",
    scales={"quick": Scale(seeds=1, settings=SMALL)},
)
