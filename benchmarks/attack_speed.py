"""Our strong PGD against foolbox's, in each norm, at the same steps, step size and restarts, on one core or on a GPU.

Ours gains most by dropping broken images, so its lead depends on how many survive. Each model is trained here on
digits, and attacked at the radius that half of the images withstand, as in the published CIFAR-10 results.
"""

import argparse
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
from trainables.threat_model import NORMS, ThreatModel
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

STRONG = ATTACKS["pgd-strong"]
RESNET = {"epochs": 1, "batch_size": 32, "optimizer": "adam", "lr": 1e-3, "crop": 0.7, "attack_steps": 1}
CASES = {
    "AVAE": ("avae", recipes.AVAE_QUICK | {"rho": 0.99, "lr": 4e-3}, 4000, 500),
    "CNN": ("supervised", {"epochs": 3}, 4000, 200),
    "ResNet-18": ("simclr", RESNET, 1000, 64),
}
THEIRS = {"linf": foolbox.attacks.LinfPGD, "l2": foolbox.attacks.L2PGD}
LARGEST_RADIUS = {"linf": 0.2, "l2": 4.0}


def ours(model, x, labels, threat: ThreatModel, attack: Attack) -> float:
    return sum(run_attack("pgd-strong", attack, model, x, labels, threat).robust[0]) / len(x)


def theirs(model, x, labels, threat: ThreatModel, attack: Attack) -> float:
    pgd = THEIRS[threat.norm](rel_stepsize=0.25, steps=attack.settings["steps"]).repeat(attack.settings["restarts"])
    wrapped = foolbox.PyTorchModel(model.requires_grad_(False), bounds=(0, 1), device=x.device)
    broken = pgd(wrapped, x, labels, epsilons=threat.radius)[2]
    return (~broken & (model(x).argmax(1) == labels)).float().mean().item()


def halving_threat(model, x, labels, norm: str) -> ThreatModel:
    low, high = 0.0, LARGEST_RADIUS[norm]
    for _ in range(7):
        middle = (low + high) / 2
        if ours(model, x, labels, NORMS[norm](middle), ATTACKS["pgd"]) >= 0.5:
            low = middle
        else:
            high = middle
    return NORMS[norm](low)


def compare(model, x, labels, norm: str) -> str:
    threat, results = halving_threat(model, x, labels, norm), []
    for run in (ours, theirs):
        start = time.perf_counter()
        results.append((run(model, x, labels, threat, STRONG), time.perf_counter() - start))
    (left, seconds), (their_left, their_seconds) = results
    figures = f"{seconds:8.1f}{left:7.3f}{their_seconds:11.1f}{their_left:7.3f}{their_seconds / seconds:7.1f}"
    return f"{norm:>5}{len(x):7}{threat.radius:7.3f}{figures}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--norms", nargs="+", choices=THEIRS, default=THEIRS)
    parser.add_argument("--models", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    tune_worker()
    torch.manual_seed(0)
    print(f"{'model':<11} norm images    eps  ours s   left  foolbox s   left  ratio")
    for title in options.models:
        method, params, train_size, images = CASES[title]
        data = load_data("digits", {"train_size": train_size, "val_size": 10, "test_size": images}).to(best_device())
        trained = Trial(Assignment(trial=0, method=method, params=params, seed=0), METHODS, data).advance()
        model = classifier_from(trained.checkpoint, METHODS).to(best_device())
        for norm in options.norms:
            print(f"{title:<11}{compare(model, as_float(data.test.images), data.test.first_labels, norm)}", flush=True)


if __name__ == "__main__":
    main()
