"""Clean accuracy, robust accuracy and the method's own metrics."""

from collections import defaultdict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from trainables.attacks.pgd import pgd, random_start
from trainables.data.splits import CHUNK, Data, as_float
from trainables.evaluation.probe import Classifier, fit_probe
from trainables.method import Method
from trainables.networks.modes import evaluating
from trainables.randomness import stream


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
    classifier: Classifier, x: Tensor, labels: Tensor, eps: float | None, steps: int, generator: Generator
) -> dict[str, Tensor]:
    """Per image, whether it is right when clean and, given `eps`, also right after PGD on the cross-entropy."""
    with evaluating(classifier):
        clean = classifier(x).argmax(1) == labels
        if eps is None:
            return {"clean_accuracy": clean}
        start = random_start(x, generator)[clean]
        x, labels = x[clean], labels[clean]
        adversarial = pgd(lambda a: F.cross_entropy(classifier(a), labels, reduction="none"), x, start, eps, steps)
        robust = clean.masked_scatter(clean, classifier(adversarial).argmax(1) == labels)
    return {"clean_accuracy": clean, "robust_accuracy": robust}


def score(
    method: Method, classifiers: dict[str, Classifier], splits: Sequence[str], seed: int, attack: bool
) -> dict[str, float]:
    """Keyed `SPLIT/METRIC`, or `SPLIT/TASK/METRIC` for tasks after the first."""
    with evaluating(method), torch.no_grad():
        scores = method.measure(splits, next(iter(classifiers.values())).probe, seed)
    eps, steps = method.config.eps if attack else None, method.config.attack_steps
    for split in splits:
        held_out = getattr(method.data, split)
        counts: dict[str, float] = defaultdict(int)
        for first in range(0, len(held_out), CHUNK):
            rows = slice(first, first + CHUNK)
            x = as_float(held_out.images[rows])
            for position, (task, classifier) in enumerate(classifiers.items()):
                generator = stream(x.device, seed, "attack", split, first)
                for name, right in accuracies(
                    classifier, x, held_out.labels[task][rows], eps, steps, generator
                ).items():
                    counts[f"{split}/{task}/{name}" if position else f"{split}/{name}"] += right.sum().item()
        scores |= {key: count / len(held_out) for key, count in counts.items()}
    return scores
