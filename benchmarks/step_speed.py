"""Each method's training step against a plain PyTorch version of it, on one core, at two sizes.

Ours runs eagerly and compiled. The three take turns in short bursts, and a ratio is the median over those turns.
"""

import math
import time
from collections.abc import Callable
from statistics import median

import torch
from plain_steps import deep_step, linear_step

import trainables.methods  # noqa: F401  (registers the built-in methods)
from search_spaces import recipes
from trainables.data.named import load_data
from trainables.hardware import training_precision, tune_worker
from trainables.method import METHODS
from trainables.training.loop import Loop

TURNS, BURST_SECONDS = 7, 0.15
COUPLED = {"quick": ("digits", recipes.AVAE_QUICK), "paper": ("color-digits", recipes.AVAE_PAPER)}
LOGITS = {"quick": ("digits", recipes.LOGIT_QUICK), "paper": ("digits", recipes.LOGIT_PAPER)}
CASES = [
    *((name, name, COUPLED, {}) for name in ("vae", "avae", "se", "se_avae")),
    ("avae_ss, second phase", "avae_ss", COUPLED, {"init": "skips the first phase", "post_epochs": 10_000}),
    ("vae on logits", "vae", {"quick": ("digits", recipes.DEEP_QUICK), "paper": ("digits", recipes.DEEP_PAPER)}, {}),
    ("linear_vae, analytic", "linear_vae", LOGITS, {}),
    ("linear_vae, sampled", "linear_vae", LOGITS, {"sampled_elbo": True}),
]


def milliseconds(step: Callable[[], object]) -> float:
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < BURST_SECONDS:
        step()
        steps += 1
    return 1000 * elapsed / steps


def main() -> None:
    tune_worker()
    precision = training_precision(torch.device("cpu"))
    print(f"{'ours in ' + precision:<24}{'size':<7}{'plain ms':>9}{'eager':>15}{'compiled':>15}{'first step':>12}")
    for title, name, sizes, changes in CASES:
        for size, (data_name, recipe) in sizes.items():
            data, known = load_data(data_name, recipes.QUICK_SIZES), METHODS[name].parameters_by_name()
            params = recipe | changes | {"lr": 1e-3, "sigma2": 0.5, "epochs": 10_000}
            params = {key: params[key] for key in params if key in known}
            loops = [Loop(METHODS[name].create(params, data.shape, 0), data, 0, precision, n) for n in (math.inf, 0)]
            config = loops[0].method.config
            plain = linear_step(config, data) if name == "linear_vae" else deep_step(name, config, data)
            steps = [plain, *(loop.step for loop in loops)]
            first, *turns = ([milliseconds(step) for step in steps] for _ in range(TURNS + 1))
            assert loops[1].program, loops[1].notice
            ours = (f"{median(t[n] for t in turns):8.2f}{median(t[0] / t[n] for t in turns):6.1f}×" for n in (1, 2))
            theirs = median(turn[0] for turn in turns)
            print(f"{title:<24}{size:<7}{theirs:9.2f}{''.join(ours)}{first[2] / 1000:10.1f} s", flush=True)


if __name__ == "__main__":
    main()
