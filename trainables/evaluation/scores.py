"""Clean accuracy, robust accuracy and the method's own metrics."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from trainables.attacks.losses import cross_entropy
from trainables.attacks.pgd import pgd
from trainables.config import Config
from trainables.data.splits import CHUNK, Data, Split
from trainables.errors import BadInput
from trainables.evaluation.probe import Classifier, fit_probe
from trainables.method import Method
from trainables.networks.modes import evaluating
from trainables.randomness import stream
from trainables.threat_model import scoring_threat

BALANCED = {"clean_accuracy": "balanced_accuracy", "robust_accuracy": "balanced_robust_accuracy"}


def encode_all(method: Method, split: Split) -> Tensor:
    """Raises `FloatingPointError` on a broken encoder."""
    with evaluating(method), torch.no_grad():
        features = torch.cat([method.encode(split.floats(slice(n, n + CHUNK))) for n in range(0, len(split), CHUNK)])
    if not features.square().sum().isfinite():
        raise FloatingPointError("the encoder's output is not finite")
    return features


def require_repeatable(method: Method, split: Split) -> None:
    """Raise `BadInput` if `encode` gives two answers. No attack here averages over noise, so it would seem robust."""
    with evaluating(method), torch.no_grad():
        first, second = (method.encode(split.floats(slice(8))) for _ in range(2))
    if (first - second).abs().max() > 1e-5 * first.abs().max():
        raise BadInput(
            f"{type(method).__name__}.encode gives other features each time it is called, and no attack here "
            "averages over such noise; make encode deterministic, for example by returning the mean"
        )


def fit_classifiers(method: Method, data: Data) -> dict[str, Classifier]:
    """A probe for each task, fitted on clean training images unless the method has trained its own."""
    if not method.is_built_in():
        require_repeatable(method, data.train)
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
        threat = scoring_threat(attack)
        start = threat.random_offset(x, generator)[clean]
        x, labels = x[clean], labels[clean]

        def error(images: Tensor) -> Tensor:
            return cross_entropy(classifier(images), labels)

        adversarial = pgd(error, x, start, threat, attack.attack_steps, attack.attack_reach)
        robust = clean.masked_scatter(clean, classifier(adversarial).argmax(1) == labels)
    return {"clean_accuracy": clean, "robust_accuracy": robust}


class Scored(NamedTuple):
    classifiers: dict[str, Classifier]
    accuracies: dict[str, float]


def score_alone(method: Method, data: Data, splits: Sequence[str], seed: int, attack: bool) -> Scored:
    classifiers = fit_classifiers(method, data)
    scores: dict[str, float] = {}
    for split in splits:
        held_out = getattr(data, split)
        flags: dict[tuple[str, str], list[Tensor]] = defaultdict(list)
        for first in range(0, len(held_out), CHUNK):
            rows = slice(first, first + CHUNK)
            x = held_out.floats(rows)
            for task, classifier in classifiers.items():
                generator, labels = attack_stream(x.device, seed, split, first), held_out.labels[task][rows]
                for name, right in accuracies(
                    classifier, x, labels, method.config if attack else None, generator
                ).items():
                    flags[task, name].append(right)
        scores |= {key: share.item() for key, share in shares(data, split, flags).items()}
    return Scored(classifiers, scores)


def all_scores(method: Method, scored: Scored, splits: Sequence[str], seed: int) -> dict[str, float]:
    """The accuracies and the method's own metrics."""
    with evaluating(method), torch.no_grad():
        return method.measure(splits, next(iter(scored.classifiers.values())).probe, seed) | scored.accuracies


def objective_score(method: Method, objective: str, seed: int) -> float:
    """On validation, with as little else computed as it allows."""
    first_task = replace(method.data, classes=dict(islice(method.data.classes.items(), 1)))
    scored = score_alone(method, first_task, ["val"], seed, objective == "robust_accuracy")
    return (all_scores(method, scored, ["val"], seed) if objective == "elbo" else scored.accuracies)[f"val/{objective}"]


def attack_stream(device: torch.device, seed: int, split: str, first: int) -> Generator:
    return stream(device, seed, "attack", split, first)


def shares(data: Data, split: str, flags: Mapping[tuple[str, str], list[Tensor]]) -> dict[str, Tensor]:
    """Accuracies by their metric's key, from each task's flags `[..., n]` for consecutive chunks of the split.

    The first task also gets them balanced, as the mean over the split's classes of each one's accuracy.
    """
    found = {}
    for (task, name), chunks in flags.items():
        right = torch.cat(chunks, -1).double()
        found[metric_key(data, split, task, name)] = right.sum(-1) / right.shape[-1]
        if task == next(iter(data.classes)):
            labels = getattr(data, split).first_labels
            sizes = labels.bincount()
            found[f"{split}/{BALANCED[name]}"] = (right / sizes[labels]).sum(-1).div(sizes.count_nonzero()).clamp(max=1)
    return found


def metric_key(data: Data, split: str, task: str, name: str) -> str:
    return f"{split}/{name}" if task == next(iter(data.classes)) else f"{split}/{task}/{name}"
