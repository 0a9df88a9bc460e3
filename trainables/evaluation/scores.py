"""Clean accuracy, robust accuracy and the method's own metrics."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from trainables.attacks.pgd import pgd, random_start
from trainables.config import Config
from trainables.data.splits import CHUNK, Data, Split
from trainables.evaluation.probe import Classifier, fit_probe
from trainables.method import Method
from trainables.networks.modes import evaluating
from trainables.randomness import stream


def encode_all(method: Method, split: Split) -> Tensor:
    """Raises `FloatingPointError` on a broken encoder."""
    with evaluating(method), torch.no_grad():
        features = torch.cat([method.encode(split.floats(slice(n, n + CHUNK))) for n in range(0, len(split), CHUNK)])
    if not features.square().sum().isfinite():
        raise FloatingPointError("the encoder's output is not finite")
    return features


def fit_classifiers(method: Method, data: Data) -> dict[str, Classifier]:
    """A probe for each task, fitted on clean training images unless the method has trained its own."""
    features, classifiers = encode_all(method, data.train), {}
    for position, (task, classes) in enumerate(data.classes.items()):
        trained = None if position else method.trained_probe()
        classifiers[task] = Classifier(method, *(trained or fit_probe(features, data.train.labels[task], classes)))
    return classifiers


@torch.no_grad()
def accuracies(
    classifier: Classifier, x: Tensor, labels: Tensor, attack: Config | None, generator: Generator
) -> dict[str, Tensor]:
    """Per image, whether it is right when clean and, given `attack`, also right after that config's PGD."""
    with evaluating(classifier):
        clean = classifier(x).argmax(1) == labels
        if attack is None:
            return {"clean_accuracy": clean}
        start = random_start(x, generator)[clean]
        x, labels = x[clean], labels[clean]

        def error(images: Tensor) -> Tensor:
            return F.cross_entropy(classifier(images), labels, reduction="none")

        adversarial = pgd(error, x, start, attack.eps, attack.attack_steps, attack.attack_reach)
        robust = clean.masked_scatter(clean, classifier(adversarial).argmax(1) == labels)
    return {"clean_accuracy": clean, "robust_accuracy": robust}


def score(
    method: Method, classifiers: dict[str, Classifier], splits: Sequence[str], seed: int, attack: bool
) -> dict[str, float]:
    """Keyed `SPLIT/METRIC`, or `SPLIT/TASK/METRIC` for tasks after the first."""
    with evaluating(method), torch.no_grad():
        scores = method.measure(splits, next(iter(classifiers.values())).probe, seed)
    return scores | _accuracy_scores(method, classifiers, splits, seed, attack)


def objective_score(method: Method, objective: str, seed: int) -> float:
    """On validation, with as little else computed as it allows."""
    first_task = replace(method.data, classes=dict(islice(method.data.classes.items(), 1)))
    classifiers = fit_classifiers(method, first_task)
    if objective == "elbo":
        return score(method, classifiers, ["val"], seed, attack=False)["val/elbo"]
    return _accuracy_scores(method, classifiers, ["val"], seed, objective == "robust_accuracy")[f"val/{objective}"]


def _accuracy_scores(
    method: Method, classifiers: dict[str, Classifier], splits: Sequence[str], seed: int, attack: bool
) -> dict[str, float]:
    scores: dict[str, float] = {}
    for split in splits:
        held_out = getattr(method.data, split)
        counts: dict[str, float] = defaultdict(int)
        for first in range(0, len(held_out), CHUNK):
            rows = slice(first, first + CHUNK)
            x = held_out.floats(rows)
            for position, (task, classifier) in enumerate(classifiers.items()):
                generator = stream(x.device, seed, "attack", split, first)
                labels = held_out.labels[task][rows]
                for name, right in accuracies(
                    classifier, x, labels, method.config if attack else None, generator
                ).items():
                    counts[f"{split}/{task}/{name}" if position else f"{split}/{name}"] += right.sum().item()
        scores |= {key: count / len(held_out) for key, count in counts.items()}
    return scores
