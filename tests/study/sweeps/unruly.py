"""Arms that exit, crash, hang or print. A test picks some with --set fault=..."""

import ctypes
import itertools
import os
import sys
import time
from dataclasses import dataclass

from search_spaces import Scale, Sweep
from trainables.methods import VAE


class Unruly(VAE):
    @dataclass(frozen=True, kw_only=True)
    class Config(VAE.Config):
        fault: str = "none"

    def __init__(self, config, shape):
        super().__init__(config, shape)
        if config.fault == "sleeps-in-init":
            time.sleep(10**6)  # sleeps-in-init

    def prepare(self, data):
        super().prepare(data)
        if self.config.fault == "spins-in-prepare":
            sum(itertools.repeat(0))  # spins-in-prepare

    def loss(self, batch):
        match self.config.fault:
            case "exits":
                sys.exit("no settings file")  # exits
            case "interrupts":
                raise KeyboardInterrupt  # interrupts
            case "rambles":
                raise ValueError("the head " + "and so on " * 5000 + "\n  indented\nthe tail")  # rambles
            case "segfaults":
                ctypes.CDLL(None).printf(b"last words from C")
                ctypes.string_at(0)  # segfaults
            case "aborts":
                os.abort()  # aborts
            case "holds-the-gil":
                print("before the hang")
                ctypes.PyDLL(None).sleep(10**6)  # holds-the-gil
            case "prints":
                print("from Python")
                os.write(2, b"from a descriptor \xff\n")
            case "floods":
                print("first", "x" * 10**6, "last")
        return super().loss(batch)

    def measure(self, splits, probe, seed):
        if self.config.fault == "sleeps-in-scoring":
            time.sleep(10**6)  # sleeps-in-scoring
        return super().measure(splits, probe, seed)


class Broken(VAE):
    def loss(self, batch):
        raise RuntimeError("the baseline is broken")  # baseline


SMALL = {"epochs": 1, "encoder": "32", "decoder": "32", "train_size": 400, "val_size": 100, "attack_steps": 2}

unruly = Sweep(
    question="Can one trial stop the others?",
    method=Unruly,
    axis={"fault": ["none", "prints"]},
    baselines=[Broken],
    objective="clean_accuracy",
    scales={"quick": Scale(seeds=1, trials=1, settings=SMALL)},
)
