"""Clean accuracy, robust accuracy and the method's own metrics on a held-out split."""

from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from trainables.attacks.pgd import pgd, random_start
from trainables.data.splits import Data, as_float
from trainables.evaluation.probe import Classifier, fit_probe
from trainables.method import Method
from trainables.networks.modes import evaluating
from trainables.randomness import stream

CHUNK = 500


def fit_classifiers(method: Method, data: Data) -> dict[str, Classifier]:
    """A probe for each task, fitted on clean training images. Raises `FloatingPointError` on a broken encoder."""
    with evaluating(method), torch.no_grad():
        features = torch.cat([method.encode(as_float(images)) for images in data.train.images.split(CHUNK)])
    if not features.square().sum().isfinite():
        raise FloatingPointError("the encoder's output is not finite")
    return {
        task: Classifier(method, *fit_probe(features, data.train.labels[task], classes))
        for task, classes in data.classes.items()
    }


@torch.no_grad()
def accuracies(
    classifier: Classifier, x: Tensor, labels: Tensor, eps: float, steps: int, generator: Generator
) -> dict[str, Tensor]:
    """Per image, whether it is right when clean, and whether it is also right after PGD on the cross-entropy."""
    with evaluating(classifier):
        clean = classifier(x).argmax(1) == labels
        start = random_start(x, generator)[clean]
        x, labels = x[clean], labels[clean]
        adversarial = pgd(lambda a: F.cross_entropy(classifier(a), labels, reduction="none"), x, start, eps, steps)
        robust = clean.masked_scatter(clean, classifier(adversarial).argmax(1) == labels)
    return {"clean_accuracy": clean, "robust_accuracy": robust}


def score(method: Method, classifiers: dict[str, Classifier], data: Data, split: str, seed: int) -> dict[str, float]:
    """Means over `split`, keyed `SPLIT/METRIC`, or `SPLIT/TASK/METRIC` for tasks after the first."""
    held_out, config = getattr(data, split), method.config
    totals: dict[str, float] = defaultdict(float)
    for first in range(0, len(held_out), CHUNK):
        rows = slice(first, first + CHUNK)
        x = as_float(held_out.images[rows])
        with evaluating(method), torch.no_grad():
            per_image = method.measure(x, stream(x.device, seed, "measure", split, first))
        for position, (task, classifier) in enumerate(classifiers.items()):
            generator = stream(x.device, seed, "attack", split, first)
            right = accuracies(classifier, x, held_out.labels[task][rows], config.eps, config.attack_steps, generator)
            per_image |= {f"{task}/{name}" if position else name: value for name, value in right.items()}
        for name, values in per_image.items():
            totals[f"{split}/{name}"] += values.sum().item()
    return {key: total / len(held_out) for key, total in totals.items()}
