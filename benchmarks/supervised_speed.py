"""A PGD-AT and a TRADES step against a plain float32 version with the authors' passes, in turns on one core."""

import copy
import time
from statistics import median

import torch
from plain_supervised import LOSSES

from trainables.data.named import load_data
from trainables.data_description import DataDescription
from trainables.hardware import best_device, training_precision, tune_worker
from trainables.methods import PGDAT, TRADES
from trainables.training.loop import Loop

METHODS = {method.name: method for method in (PGDAT, TRADES)}
CASES = {
    "Wong et al.'s network, batch 100": ({"network": "plain", "encoder": "16x32x100", "batch_size": 100}, 9),
    "ResNet-18, batch 16": ({"network": "resnet", "encoder": "64x128x256x512", "batch_size": 16}, 2),
}


def seconds(step):
    began = time.perf_counter()
    step()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def compare(name, params, turns, data):
    method = METHODS[name].create_for(params | {"optimizer": "sgd"}, DataDescription.of(data), 0)
    loop = Loop(method, data, 0, training_precision(data.device))
    batch, network = loop.next_batch(), copy.deepcopy(method.network)
    optimizer = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9)

    def plain():
        LOSSES[name](network, batch["x"], batch["labels"], batch["attack_start"], 0.1, 10, 0.025).backward()
        optimizer.step()

    times = [(seconds(loop.step), seconds(plain)) for _ in range(turns + 1)][1:]
    ours, theirs = map(median, zip(*times, strict=True))
    return f"{ours:.3g} s against {theirs:.3g} s, {theirs / ours:.2f}x in {loop.precision}"


if __name__ == "__main__":
    tune_worker()
    digits = load_data("color-digits", {"train_size": 4000, "val_size": 10, "test_size": 10}).to(best_device())
    for case, (params, turns) in CASES.items():
        for name in LOSSES:
            print(f"{name}, {case}: {compare(name, params, turns, digits)}", flush=True)
