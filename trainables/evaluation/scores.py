"""Clean accuracy, robust accuracy and the method's own metrics, for one trial or for a stack."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from trainables.config import Config
from trainables.data.splits import Data, Split
from trainables.errors import BadInput
from trainables.evaluation.encoders import Encoders, SingleEncoder, require_finite
from trainables.evaluation.probe import Classifier
from trainables.evaluation.probe_path import ProbePath
from trainables.evaluation.robustness import CLEAN, ROBUST, ScoringAttack, is_right
from trainables.method import Method
from trainables.networks.modes import evaluating
from trainables.objective import Objective


class Scored(NamedTuple):
    classifiers: dict[str, Classifier]
    """There is one for each task."""
    metrics: dict[str, float]
    """By the metric's key, such as `val/clean_accuracy`."""
    by_image: dict[str, Tensor]
    """By the key of each accuracy, the `[n]` values that it is the mean of."""


def score_alone(method: Method, data: Data, splits: Sequence[str], seed: int, objective: Objective) -> Scored:
    if not method.is_built_in():
        require_repeatable(method, data.train)
    (scored,) = score(SingleEncoder(method), data, splits, [seed], objective)
    return scored


def score(
    encoders: Encoders, data: Data, splits: Sequence[str], seeds: Sequence[int], objective: Objective
) -> list[Scored]:
    """Choose a probe for each task and score it on `splits`, which begin with `val`. Each member has a seed."""
    features = cache(partial(encode_split, encoders, data.train))  # A trained probe needs none.
    results = [Scored({}, {}, {}) for _ in encoders.methods]
    for task in data.classes:
        path = ProbePath(encoders, features, data, task, seeds, objective)
        for result, classifier in zip(results, encoders.classifiers(path.chosen_probe()), strict=True):
            result.classifiers[task] = classifier
        for split in splits:
            for name, values in path.by_image(path.chosen_flags(split), split).items():
                by_member = values.view(len(results), -1)
                shares = (by_member.sum(1) / by_member.shape[1]).clamp(max=1)  # rounding can take a sum past 1
                for result, own, share in zip(results, by_member, shares.tolist(), strict=True):
                    result.metrics[f"{split}/{name}"], result.by_image[f"{split}/{name}"] = share, own
            if path.is_first_task:
                for member, result in enumerate(results):
                    result.metrics.update(path.metrics_of(member, split))
    return results


def encode_split(encoders: Encoders, split: Split) -> Tensor:
    """Return the features of all the split's images. Raises `FloatingPointError` on a broken encoder."""
    with evaluating(encoders.methods[0]), torch.no_grad():
        parts = [encoders.encode(encoders.share(split.floats(rows))) for rows in split.chunks()]
    return require_finite(torch.cat(parts, encoders.image_axis))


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


def all_scores(
    method: Method, scored: Scored, splits: Sequence[str], seed: int, objective: Objective
) -> dict[str, float]:
    """Return the accuracies, the method's own metrics, and the objective."""
    with evaluating(method), torch.no_grad():
        measured = method.measure(splits, next(iter(scored.classifiers.values())).probe, seed)
        scores = {key: float(value) for key, value in measured.items()}
        for split in splits:
            scores |= {key: values.mean().item() for key, values in _own_by_image(method, split).items()}
    scores |= scored.metrics
    for split in splits:
        for key in (f"{split}/{name}" for name in objective.named):
            if key not in scores:
                raise BadInput(f"the objective needs {key}, and {method.name} logs no such metric")
            if not math.isfinite(scores[key]):
                raise FloatingPointError(f"{key} is not finite")
        scores = objective.with_mean(scores, split)
    return scores


def scores_by_test_image(method: Method, scored: Scored, objective: Objective, seed: int) -> dict[str, Tensor]:
    """Return, by metric key, the `[n]` values that the test accuracies and the objective are the means of."""
    values = dict(scored.by_image)
    if not objective.is_accuracy:
        with evaluating(method), torch.no_grad():
            values |= method.measure_by_image("test", seed) | _own_by_image(method, "test")
    values = objective.with_mean(values, "test")
    flags = {key: values[key].bool() for key in (f"test/{CLEAN}", f"test/{ROBUST}") if key in values}
    return {key: values[key] for key in values.keys() & {objective.key("test")}} | flags


def _own_by_image(method: Method, split: str) -> dict[str, Tensor]:
    """Return what the method's `image_metrics` gives over a whole split."""
    images, parts = getattr(method.data, split), defaultdict(list)
    for rows in images.chunks():
        labels = images.first_labels[rows]
        if not (found := method.image_metrics(images.floats(rows), labels)):
            break
        for name, values in found.items():
            if getattr(values, "shape", None) != labels.shape:
                raise BadInput(f"image_metrics of {method.name} must give {name} as a tensor of one value per image")
            parts[f"{split}/{name}"].append(values.double())
    return {key: torch.cat(values) for key, values in parts.items()}


def objective_score(method: Method, objective: Objective, seed: int) -> float:
    """Return the objective on the validation split, computing as little else as it allows."""
    scored = score_alone(method, with_tasks_of(objective, method.data), ["val"], seed, objective)
    if objective.is_accuracy:
        return objective.with_mean(scored.metrics, "val")[objective.key("val")]
    return all_scores(method, scored, ["val"], seed, objective)[objective.key("val")]


def with_tasks_of(objective: Objective, data: Data) -> Data:
    """Leave out the further tasks, unless the objective names one."""
    if any(name.partition("/")[0] in data.classes for name in objective.named):
        return data
    return replace(data, classes=dict(islice(data.classes.items(), 1)))
