"""Wong, Rice and Kolter's MNIST recipe, against the best that a random search finds on their network and epochs.

Needs no Ray, Optuna or MLflow. Validation PGD makes a shortlist, validation AutoAttack chooses from it, and only fresh
seeds of the chosen recipes meet the test images.
"""

import argparse
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from statistics import mean

from trainables.attacks.libraries import autoattack
from trainables.checkpoint import classifier_from
from trainables.data.named import load_data
from trainables.hardware import best_device, tune_worker
from trainables.methods import PGDAT
from trainables.randomness import stream
from trainables.threat_model import Linf
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

EPS = 0.3
SHARED = {"network": "plain", "encoder": "16x32x100", "lr_schedule": "triangle", "eps": EPS, "attack_steps": 50}
SHARED |= {"score_at": "best", "eval_every": 2}
PUBLISHED = {"lr": 5e-3, "lr_warmup": 0.4, "batch_size": 100, "train_eps": EPS}
PUBLISHED |= {"train_attack_steps": 1, "train_attack_reach": 1.25}
METHODS = {PGDAT.name: PGDAT}


def drawn_recipe(number: int) -> dict:
    """Every third recipe attacks with several steps."""
    draw = random.Random(number)
    one_step = number % 3 > 0
    return {
        "lr": round(1.5e-3 * 8 ** draw.random(), 4),
        "lr_warmup": draw.choice([0.1, 0.25, 0.4]),
        "batch_size": draw.choice([50, 100]),
        "train_eps": draw.choice([0.3, 0.32, 0.34]),
        "train_attack_steps": 1 if one_step else draw.choice([3, 5]),
        "train_attack_reach": draw.choice([1, 1.15, 1.25, 1.4] if one_step else [1.25, 1.5, 2]),
        "train_attack_noise": draw.choice([0.5, 1, 1, 1.5]),
        "weight_average": draw.choice([0, 0.99]),
    }


@cache
def mnist(train_size: int, images: int):
    return load_data("mnist", {"train_size": train_size, "val_size": images, "test_size": images}).to(best_device())


def train(options: argparse.Namespace, recipe: dict, seed: int) -> tuple[float, bytes]:
    """Return the validation accuracy under PGD, and the checkpoint."""
    params = SHARED | recipe | {"epochs": options.epochs}
    assignment = Assignment(trial=0, method=PGDAT.name, params=params, seed=seed)
    update = Trial(assignment, METHODS, mnist(options.train_size, options.images)).advance()
    assert update.state == "complete", update.error
    return update.points[-1].metrics["val/robust_accuracy"], update.checkpoint


def audit(options: argparse.Namespace, split: str, checkpoint: bytes) -> tuple[float, float]:
    """Return the clean accuracy, and that under AutoAttack."""
    images = getattr(mnist(options.train_size, options.images), split)
    x, labels = images.floats(slice(None)), images.first_labels
    model = classifier_from(checkpoint, METHODS).to(x.device).requires_grad_(False)
    attacked = autoattack(model, x, labels, Linf(EPS), stream(x.device))
    clean, robust = ((model(shown).argmax(1) == labels).float().mean().item() for shown in (x, attacked))
    return clean, robust


def search(options: argparse.Namespace, worker: int) -> list[tuple[float, dict, bytes]]:
    end, found = time.monotonic() + options.seconds, []
    while time.monotonic() < end:
        recipe = drawn_recipe(1000 * worker + len(found))
        score, checkpoint = train(options, recipe, seed=0)
        print(f"PGD {score:.3f} {recipe}", flush=True)
        found.append((score, recipe, checkpoint))
    return found


def confirm(options: argparse.Namespace, recipe: dict, seed: int) -> tuple[float, float]:
    return audit(options, "test", train(options, recipe, seed)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"workers": 9, "seconds": 120, "shortlist": 4, "seeds": 3, "epochs": 10, "train-size": 59_000}
    for flag, default in (defaults | {"images": 1000}).items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    options = parser.parse_args()

    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn"), tune_worker) as pool:
        tried = [one for found in pool.map(partial(search, options), range(options.workers)) for one in found]
        tried.sort(key=lambda one: one[0], reverse=True)
        kinds = {
            "one step": [one for one in tried if one[1]["train_attack_steps"] == 1],
            "several steps": [one for one in tried if one[1]["train_attack_steps"] > 1],
        }
        shortlists = {
            kind: [
                (recipe, pool.submit(audit, options, "val", saved)) for _, recipe, saved in found[: options.shortlist]
            ]
            for kind, found in kinds.items()
        }
        recipes = {"published": PUBLISHED}
        for kind, shortlist in shortlists.items():
            recipes[kind], audited = max(shortlist, key=lambda entry: entry[1].result()[1])
            print(f"{kind}, of {len(kinds[kind])}: validation {audited.result()} {recipes[kind]}", flush=True)
        confirming = {
            name: [pool.submit(confirm, options, recipe, seed) for seed in range(1, options.seeds + 1)]
            for name, recipe in recipes.items()
        }
        for name, seeds in confirming.items():
            clean, robust = zip(*(seed.result() for seed in seeds), strict=True)
            each = ", ".join(f"{value:.3f}" for value in robust)
            print(f"{name}: test clean {mean(clean):.4f}, AutoAttack {mean(robust):.4f} ({each})", flush=True)


if __name__ == "__main__":
    main()
