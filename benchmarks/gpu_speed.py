"""Trials an hour in the `paper` ρ sweep, start-up included: a pack, against plain PyTorch alone and sharing the GPU.

Needs no Ray, Optuna or MLflow, and also runs on a CPU. Trials are shortened, and the images are made up.
Only ours also fits probes and attacks them.
"""

import argparse
import math
import subprocess
import sys
import time
from functools import partial

import torch
from plain_steps import deep_step

from trainables.data.splits import Data, Split
from trainables.hardware import best_device, tune_worker
from trainables.methods import AVAE
from trainables.training.messages import Assignment
from trainables.training.pack import Pack
from trainables.training.trial import Trial

PAPER = {"encoder": "200x200x200x200", "decoder": "200x200x200x200", "attack_steps": 40, "lr": 1e-4}
RHOS = (0.5, 0.8, 0.9, 0.95, 0.975, 0.99, 0.999)


def made_up_data(images: int) -> Data:
    split = Split(torch.randint(256, (images, 3, 28, 28), dtype=torch.uint8), {"class": torch.arange(images) % 10})
    return Data("made up", split, split[: images // 5], split[:1], {"class": 10}).to(best_device())


def ours(options: argparse.Namespace, compile_from: float = math.inf) -> None:
    data, shared = made_up_data(options.images), PAPER | {"epochs": options.epochs}
    wanted = [(shared | {"rho": RHOS[n % len(RHOS)]}, n % 3) for n in range(options.pack)]
    assignments = [
        Assignment(trial=n, method="avae", params=p, seed=seed, compile_from=compile_from)
        for n, (p, seed) in enumerate(wanted)
    ]
    pack = Pack([Trial(assignment, {"avae": AVAE}, data) for assignment in assignments])
    while pack.trials:
        for update in pack.advance():
            assert update.state in ("unfinished", "complete") and not update.notice, update.error or update.notice


def plain(options: argparse.Namespace) -> None:
    step = deep_step("avae", AVAE.Config(**PAPER), made_up_data(options.images))
    for _ in range(options.epochs * options.images // 64):
        step()


def trials_an_hour(side: str, processes: int, trials: int) -> float:
    start = time.perf_counter()
    running = [subprocess.Popen([sys.executable, *sys.argv, "--side", side]) for _ in range(processes)]
    if any([process.wait() for process in running]):  # noqa: C419  (all must end)
        sys.exit(f"{side} failed")
    return 3600 * trials / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"images": 50_000, "epochs": 8, "pack": 63, "processes": 8}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        tune_worker()
        return {"eager": ours, "compiled": partial(ours, compile_from=0), "plain": plain}[options.side](options)
    rates = {processes: trials_an_hour("plain", processes, processes) for processes in (1, options.processes)}
    print(f"trials an hour on {best_device()}; plain, by processes: {rates}")
    for side, title in (("eager", "eager"), ("compiled", "compiled"), ("compiled", "compiled, from the cache")):
        packed = trials_an_hour(side, 1, options.pack)
        ratios = ", ".join(f"{packed / rate:.1f}× {processes} at a time" for processes, rate in rates.items())
        print(f"a pack of {options.pack}, {title}: {packed:.0f}; {ratios}", flush=True)
    return None


if __name__ == "__main__":
    main()
