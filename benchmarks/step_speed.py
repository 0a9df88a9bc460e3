"""Each method's training step against a plain PyTorch version of it, on one core, at two sizes.

The two take turns in short bursts, and the ratio is the median over those turns.
"""

import time
from collections.abc import Callable
from statistics import median

import torch
from plain_steps import deep_step, linear_step

import trainables.methods  # noqa: F401  (registers the built-in methods)
from search_spaces import recipes
from trainables.data.named import load_data
from trainables.hardware import training_precision, tune_worker
from trainables.loop import Loop
from trainables.method import METHODS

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
    print(f"{'ours in ' + precision:<24}{'size':<7}{'ours ms':>8}{'plain ms':>10}{'ratio':>7}")
    for title, name, sizes, changes in CASES:
        for size, (data_name, recipe) in sizes.items():
            data, known = load_data(data_name, recipes.QUICK_SIZES), METHODS[name].parameters_by_name()
            params = recipe | changes | {"lr": 1e-3, "epochs": 10_000}
            method = METHODS[name].create({key: params[key] for key in params if key in known}, data.shape, 0)
            ours = Loop(method, data, 0, precision).step
            plain = linear_step(method.config, data) if name == "linear_vae" else deep_step(name, method.config, data)
            turns = [(milliseconds(ours), milliseconds(plain)) for _ in range(TURNS + 1)][1:]  # the first warms up
            mine, theirs = map(median, zip(*turns, strict=True))
            print(f"{title:<24}{size:<7}{mine:8.2f}{theirs:10.2f}{median(b / a for a, b in turns):7.1f}", flush=True)


if __name__ == "__main__":
    main()
