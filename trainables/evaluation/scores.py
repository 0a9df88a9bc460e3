"""Clean accuracy, robust accuracy and the method's own metrics, for one trial or for a stack."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from trainables.config import Config
from trainables.data.splits import Data, Split
from trainables.errors import BadInput
from trainables.evaluation.encoders import Encoders, SingleEncoder
from trainables.evaluation.probe import Classifier
from trainables.evaluation.probe_path import ProbePath
from trainables.evaluation.robustness import CLEAN, ROBUST, Flags, ScoringAttack, is_right
from trainables.method import Method
from trainables.networks.modes import evaluating
from trainables.objective import Objective

BALANCED = {CLEAN: "balanced_accuracy", ROBUST: "balanced_robust_accuracy"}


class Scored(NamedTuple):
    classifiers: dict[str, Classifier]
    """There is one for each task."""
    metrics: dict[str, float]
    """By the metric's key, such as `val/clean_accuracy`."""
    right: dict[str, Tensor]
    """By the key of the first task's clean or robust accuracy, the `[n]` flags that it is the mean of."""


def score_alone(method: Method, data: Data, splits: Sequence[str], seed: int, objective: Objective) -> Scored:
    if not method.is_built_in():
        require_repeatable(method, data.train)
    (scored,) = score(SingleEncoder(method), data, splits, [seed], objective)
    return scored


def score(
    encoders: Encoders, data: Data, splits: Sequence[str], seeds: Sequence[int], objective: Objective
) -> list[Scored]:
    """Choose a probe for each task and score it on `splits`, which begin with `val`. Each member has a seed."""
    features = encode_split(encoders, data.train)
    results = [Scored({}, {}, {}) for _ in encoders.methods]
    for task in data.classes:
        path = ProbePath(encoders, features, data, task, seeds, objective)
        for result, classifier in zip(results, encoders.classifiers(path.chosen_probe()), strict=True):
            result.classifiers[task] = classifier
        for split in splits:
            flags = path.chosen_flags(split)
            for key, values in _shares(data, split, task, flags).items():
                for result, value in zip(results, values.reshape(-1).tolist(), strict=True):
                    result.metrics[key] = value
            if task == _first_task(data):
                for member, result in enumerate(results):
                    result.metrics.update(path.metrics_of(member, split))
                    for name, right in flags.items():
                        result.right[f"{split}/{name}"] = right.view(len(results), -1)[member]
    return results


def encode_split(encoders: Encoders, split: Split) -> Tensor:
    """Return the features of all the split's images. Raises `FloatingPointError` on a broken encoder."""
    with evaluating(encoders.methods[0]), torch.no_grad():
        parts = [encoders.encode(encoders.share(split.floats(rows))) for rows in split.chunks()]
    features = torch.cat(parts, encoders.image_axis)
    if not features.square().sum().isfinite():
        raise FloatingPointError("the encoder's output is not finite")
    return features


def encode_all(method: Method, split: Split) -> Tensor:
    """Return one method's `[n, features]`. Raises `FloatingPointError` on a broken encoder."""
    return encode_split(SingleEncoder(method), split)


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
        return method.measure(splits, next(iter(scored.classifiers.values())).probe, seed) | scored.metrics


def scores_by_test_image(method: Method, scored: Scored, objective: Objective, seed: int) -> dict[str, Tensor]:
    """Return, by metric key, the `[n]` values that the test accuracies and the objective are the means of."""
    found = {key: right for key, right in scored.right.items() if key.startswith("test/")}
    if objective.key("test") not in found:
        with evaluating(method), torch.no_grad():
            found |= method.measure_by_image("test", seed)
    return found


def objective_score(method: Method, objective: Objective, seed: int) -> float:
    """Return the objective on the validation split, computing as little else as it allows."""
    scored = score_alone(method, first_task_only(method.data), ["val"], seed, objective)
    scores = scored.metrics if objective.is_accuracy else all_scores(method, scored, ["val"], seed)
    return scores[objective.key("val")]


def first_task_only(data: Data) -> Data:
    return replace(data, classes=dict(islice(data.classes.items(), 1)))


def _shares(data: Data, split: str, task: str, flags: Flags) -> dict[str, Tensor]:
    """Turn flags `[..., n]` into accuracies `[...]`, by their metric's key.

    The first task also gets them balanced, as the mean over the split's classes of each one's accuracy.
    """
    shares = {}
    for name, flagged in flags.items():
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
