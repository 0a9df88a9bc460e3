"""Our strong PGD against foolbox's, at the same steps, step size and restarts, on one core or on a GPU.

Ours gains most by dropping broken images, so its lead depends on how many survive. Each model is trained here on
digits, and attacked at the radius that half of the images withstand, as in the published CIFAR-10 results.
"""

import time

import foolbox
import torch

from search_spaces import recipes
from trainables.attacks.catalogue import ATTACKS, Attack
from trainables.attacks.job import run_attack
from trainables.checkpoint import classifier_from
from trainables.data.named import load_data
from trainables.data.splits import as_float
from trainables.hardware import best_device, tune_worker
from trainables.method import METHODS
from trainables.threat_model import Linf
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

STRONG = ATTACKS["pgd-strong"]
RESNET = {"epochs": 1, "batch_size": 32, "optimizer": "adam", "lr": 1e-3, "crop": 0.7, "attack_steps": 1}
CASES = [
    ("AVAE", "avae", recipes.AVAE_QUICK | {"rho": 0.99, "lr": 4e-3}, 4000, 500),
    ("ResNet-18", "simclr", RESNET, 1000, 64),
]


def ours(model, x, labels, eps: float, attack: Attack) -> float:
    return sum(run_attack("pgd-strong", attack, model, x, labels, Linf(eps)).robust[0]) / len(x)


def theirs(model, x, labels, eps: float, attack: Attack) -> float:
    pgd = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=attack.settings["steps"]).repeat(attack.settings["restarts"])
    wrapped = foolbox.PyTorchModel(model.requires_grad_(False), bounds=(0, 1), device=x.device)
    return (~pgd(wrapped, x, labels, epsilons=eps)[2] & (model(x).argmax(1) == labels)).float().mean().item()


def halving_radius(model, x, labels) -> float:
    low, high = 0.0, 0.2
    for _ in range(7):
        middle = (low + high) / 2
        low, high = (middle, high) if ours(model, x, labels, middle, ATTACKS["pgd"]) >= 0.5 else (low, middle)
    return low


def main() -> None:
    tune_worker()
    torch.manual_seed(0)
    print(f"{'model':<11}{'images':>7}{'eps':>7}{'ours s':>8}{'left':>7}{'foolbox s':>11}{'left':>7}{'ratio':>7}")
    for title, method, params, train_size, images in CASES:
        data = load_data("digits", {"train_size": train_size, "val_size": 10, "test_size": images}).to(best_device())
        trained = Trial(Assignment(trial=0, method=method, params=params, seed=0), METHODS, data).advance()
        model = classifier_from(trained.checkpoint, METHODS).to(best_device())
        x, labels = as_float(data.test.images), data.test.first_labels
        eps, results = halving_radius(model, x, labels), []
        for run in (ours, theirs):
            start = time.perf_counter()
            results.append((run(model, x, labels, eps, STRONG), time.perf_counter() - start))
        (left, seconds), (their_left, their_seconds) = results
        figures = f"{seconds:8.1f}{left:7.3f}{their_seconds:11.1f}{their_left:7.3f}{their_seconds / seconds:7.1f}"
        print(f"{title:<11}{images:7}{eps:7.3f}{figures}", flush=True)


if __name__ == "__main__":
    main()
