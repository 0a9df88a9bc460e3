"""Clean accuracy, robust accuracy and the method's own metrics, for one trial or for a stack."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from trainables.config import Config
from trainables.data.splits import CHUNK, Data, Split
from trainables.errors import BadInput
from trainables.evaluation.encoders import Encoders, SingleEncoder
from trainables.evaluation.probe import Classifier, Probe, fit_probe
from trainables.evaluation.robustness import ScoringAttack, is_right
from trainables.method import Method
from trainables.networks.modes import evaluating
from trainables.objective import Objective
from trainables.randomness import stream

CLEAN, ROBUST = "clean_accuracy", "robust_accuracy"
BALANCED = {CLEAN: "balanced_accuracy", ROBUST: "balanced_robust_accuracy"}


class Scored(NamedTuple):
    classifiers: dict[str, Classifier]
    """There is one for each task."""
    accuracies: dict[str, float]
    """By the metric's key, such as `val/clean_accuracy`."""


def score_alone(method: Method, data: Data, splits: Sequence[str], seed: int, attack: bool) -> Scored:
    if not method.is_built_in():
        require_repeatable(method, data.train)
    (scored,) = score(SingleEncoder(method), data, splits, [seed], attack)
    return scored


def score(encoders: Encoders, data: Data, splits: Sequence[str], seeds: Sequence[int], attack: bool) -> list[Scored]:
    """Fit a probe for each task and score it on `splits`. There is one seed, and one result, for each member."""
    probes = fit_probes(encoders, encode_split(encoders, data.train), data)
    scoring_attack = ScoringAttack.from_config(encoders.methods[0].config) if attack else None
    shares: dict[str, Tensor] = {}
    for split in splits:
        flags = right_answers(encoders, probes, data, split, seeds, scoring_attack)
        shares |= _shares(data, split, flags)

    results = [Scored({}, {}) for _ in encoders.methods]
    for task, probe in probes.items():
        for result, classifier in zip(results, encoders.classifiers(probe), strict=True):
            result.classifiers[task] = classifier
    for key, values in shares.items():
        for result, value in zip(results, values.reshape(-1).tolist(), strict=True):
            result.accuracies[key] = value
    return results


def encode_split(encoders: Encoders, split: Split) -> Tensor:
    """Return the features of all the split's images. Raises `FloatingPointError` on a broken encoder."""
    with evaluating(encoders.methods[0]), torch.no_grad():
        parts = [encoders.encode(encoders.share(split.floats(rows))) for rows in _chunks(split)]
    features = torch.cat(parts, encoders.image_axis)
    if not features.square().sum().isfinite():
        raise FloatingPointError("the encoder's output is not finite")
    return features


def encode_all(method: Method, split: Split) -> Tensor:
    """Return one method's `[n, features]`. Raises `FloatingPointError` on a broken encoder."""
    return encode_split(SingleEncoder(method), split)


def fit_probes(encoders: Encoders, features: Tensor, data: Data) -> dict[str, Probe]:
    """Fit a probe for each task on the clean training `features`, unless the method has trained its own."""
    probes = {}
    for task, classes in data.classes.items():
        trained = encoders.trained_probe() if task == _first_task(data) else None
        probes[task] = trained or fit_probe(features, data.train.labels[task], classes)
    return probes


@torch.no_grad()
def right_answers(
    encoders: Encoders,
    probes: Mapping[str, Probe],
    data: Data,
    split: str,
    seeds: Sequence[int],
    attack: ScoringAttack | None,
) -> dict[tuple[str, str], Tensor]:
    """Flag the split's images that each task's probe gets right, keyed by the task and `CLEAN` or `ROBUST`."""
    held_out: Split = getattr(data, split)
    models = {task: encoders.with_probe(probe) for task, probe in probes.items()}
    parts = defaultdict(list)
    with evaluating(encoders.methods[0]):
        for rows in _chunks(held_out):
            images = held_out.floats(rows)
            x = encoders.share(images)
            if attack:
                generators = [stream(images.device, seed, "attack", split, rows.start) for seed in seeds]
                offset = encoders.join([attack.threat.random_offset(images, generator) for generator in generators])
            for task, model in models.items():
                labels = encoders.share(held_out.labels[task][rows])
                clean = is_right(model, x, labels)
                parts[task, CLEAN].append(clean)
                if attack:
                    parts[task, ROBUST].append(attack.survivors(model, x, labels, offset, clean))
    return {key: torch.cat(flags, -1) for key, flags in parts.items()}


@torch.no_grad()
def accuracies(
    classifier: Classifier, x: Tensor, labels: Tensor, attack: Config | None, generator: Generator
) -> dict[str, Tensor]:
    """Flag the images of one batch that are right when clean and, given `attack`, also after that config's PGD."""
    with evaluating(classifier):
        flags = {CLEAN: is_right(classifier, x, labels)}
        if attack is not None:
            scoring_attack = ScoringAttack.from_config(attack)
            offset = scoring_attack.threat.random_offset(x, generator)
            flags[ROBUST] = scoring_attack.survivors(classifier, x, labels, offset, flags[CLEAN])
    return flags


def fit_classifiers(method: Method, data: Data) -> dict[str, Classifier]:
    """Return a classifier for each task, without scoring it."""
    return score_alone(method, data, splits=[], seed=0, attack=False).classifiers


def require_repeatable(method: Method, split: Split) -> None:
    """Raise `BadInput` if `encode` gives two answers. No attack here averages over noise, so it would seem robust."""
    with evaluating(method), torch.no_grad():
        first, second = (method.encode(split.floats(slice(8))) for _ in range(2))
    if (first - second).abs().max() > 1e-5 * first.abs().max():
        raise BadInput(
            f"{type(method).__name__}.encode gives other features each time it is called, and no attack here "
            "averages over such noise; make encode deterministic, for example by returning the mean"
        )


def all_scores(method: Method, scored: Scored, splits: Sequence[str], seed: int) -> dict[str, float]:
    """Return the accuracies together with the method's own metrics."""
    with evaluating(method), torch.no_grad():
        return method.measure(splits, next(iter(scored.classifiers.values())).probe, seed) | scored.accuracies


def objective_score(method: Method, objective: Objective, seed: int) -> float:
    """Return the objective on the validation split, computing as little else as it allows."""
    first_task = replace(method.data, classes=dict(islice(method.data.classes.items(), 1)))
    scored = score_alone(method, first_task, ["val"], seed, objective.attacked and objective.metric != CLEAN)
    scores = scored.accuracies if objective.is_accuracy else all_scores(method, scored, ["val"], seed)
    return scores[objective.key("val")]


def _shares(data: Data, split: str, flags: Mapping[tuple[str, str], Tensor]) -> dict[str, Tensor]:
    """Turn flags `[..., n]` into accuracies `[...]`, by their metric's key.

    The first task also gets them balanced, as the mean over the split's classes of each one's accuracy.
    """
    shares = {}
    for (task, name), flagged in flags.items():
        right = flagged.double()
        accuracy = right.sum(-1) / right.shape[-1]
        if task == _first_task(data):
            labels = getattr(data, split).first_labels
            class_sizes = labels.bincount()
            balanced = (right / class_sizes[labels]).sum(-1) / class_sizes.count_nonzero()
            shares[f"{split}/{name}"] = accuracy
            shares[f"{split}/{BALANCED[name]}"] = balanced.clamp(max=1)  # rounding can take the sum past 1
        else:
            shares[f"{split}/{task}/{name}"] = accuracy
    return shares


def _first_task(data: Data) -> str:
    return next(iter(data.classes))


def _chunks(split: Split) -> list[slice]:
    return [slice(first, first + CHUNK) for first in range(0, len(split), CHUNK)]
