"""An AdvCL + A-InfoNCE step on ResNet-18 against a plain version, on one core or on a GPU.

The plain one has the authors' pass structure, float32, the default memory layout and torchvision's per-image
transforms. Ours runs in a process that is started as a worker is. The two take turns, and the ratio is the median
over those turns.
"""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from statistics import median

import torch
from plain_contrastive import advcl
from torchvision import transforms as T

from trainables.data.augment import high_pass
from trainables.data.splits import Data, Split
from trainables.hardware import best_device, training_precision, tune_worker
from trainables.losses.clusterfit import CLUSTERS
from trainables.methods import AdvCL
from trainables.startup import ALLOCATOR
from trainables.training.loop import Loop

IMAGES = 2048
PARAMS = {
    "variant": "advcl",
    "alpha_schedule": "linear",
    "tau": 0.1,
    "beta": 1.0,
    "gamma": 0.7,
    "pseudo_labels": "made",
}


def made_up_data() -> Data:
    """CIFAR's shape. A step's cost does not depend on what the images show."""
    split = Split(torch.randint(256, (IMAGES, 3, 32, 32), dtype=torch.uint8), {"class": torch.arange(IMAGES) % 10})
    labels = torch.stack([torch.arange(IMAGES) % k for k in CLUSTERS], dim=1)
    return replace(Data("made up", split, split, split, {"class": 10}), mirrors=True, pseudo_labels=labels)


def plain_step(method: AdvCL, data: Data, device: torch.device) -> Callable[[], None]:
    method.prepare(data)
    method.to(device, memory_format=torch.contiguous_format)
    optimizer = torch.optim.SGD(method.parameters(), 0.01, momentum=0.9, weight_decay=1e-4)
    jitter = [T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), T.RandomGrayscale(0.2)]
    strong = T.Compose([T.RandomResizedCrop(32, (0.2, 1)), T.RandomHorizontalFlip(), *jitter, T.ToTensor()])
    weak = T.Compose([T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), T.ToTensor()])
    images = list(map(T.ToPILImage(), data.train.images))

    def step() -> None:
        rows = torch.randperm(IMAGES)[: method.config.batch_size]
        x1, x2, x0 = (torch.stack([view(images[row]) for row in rows]).to(device) for view in (strong, strong, weak))
        batch = {name: 2 * torch.rand_like(x0) - 1 for name in ("attack_start", "cluster_start")}
        loss, _ = advcl(method, batch | {"views": [x1, x2, high_pass(x0, 8)], "x0": x0, "rows": rows.to(device)})
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


@cache
def step_of(side: str, batch_size: int) -> Callable[[], object]:
    tune_worker()
    data, device = made_up_data(), best_device()
    method = AdvCL.create(PARAMS | {"batch_size": batch_size}, data.shape, 0)
    if side == "plain":
        return plain_step(method, data, device)
    return Loop(method, data.to(device), 0, training_precision(device)).step


def turn(side: str, batch_size: int) -> float:
    return seconds(step_of(side, batch_size))


def main() -> None:
    device = best_device()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[512] if device.type == "cuda" else [32, 128])
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    os.environ.update(ALLOCATOR)  # Only a new process reads it.
    for size in options.batch_sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as worker:
            turns = [
                (worker.submit(turn, "ours", size).result(), turn("plain", size)) for _ in range(options.turns + 1)
            ]
        mine, theirs = map(median, zip(*turns[1:], strict=True))  # the first warms up
        ratios = [b / a for a, b in turns[1:]]
        print(
            f"batch {size} on {device}: ours {mine:.2f} s in {training_precision(device)}, plain {theirs:.2f} s, "
            f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
