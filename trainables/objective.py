"""What ranks configurations. This file does not import torch, so that reports can use it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

MEAN = "objective"
"""The name that the mean of several metrics is logged under."""
PROBE_ACCURACY = re.compile(r"(.+/)?(clean|robust)_accuracy|balanced(_robust)?_accuracy")
ELBOS = ("elbo", "tuned_elbo", "logit_elbo")
ACCURACIES = ("clean_accuracy", "robust_accuracy")
LOWERED = "-"


@dataclass(frozen=True)
class Objective:
    terms: tuple[str, ...]
    """The metrics to average, as trials log them after `val/`. One that starts with a minus sign is minimised."""
    floors: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The least that a configuration must have of other metrics, on validation, to win."""

    @cached_property
    def signs(self) -> dict[str, int]:
        """By the name of each term: 1 if more of it is better, and else -1."""
        return {term.removeprefix(LOWERED): -1 if term.startswith(LOWERED) else 1 for term in self.terms}

    @cached_property
    def metric(self) -> str:
        """The name that trials log it under, after `val/` or `test/`."""
        return MEAN if len(self.terms) > 1 else next(iter(self.signs))

    @cached_property
    def maximised(self) -> bool:
        return 1 in self.signs.values()

    @cached_property
    def is_accuracy(self) -> bool:
        """Whether it is a share of images, and so has a worst value of 0 and a sampling error."""
        return all(sign > 0 and PROBE_ACCURACY.fullmatch(name) for name, sign in self.signs.items())

    @property
    def is_elbo(self) -> bool:
        return self.metric in ELBOS and self.maximised

    @property
    def attacked(self) -> bool:
        """Whether trials are scored under attack, a model at chance cannot win, and the winner is audited."""
        return not self.is_elbo or any("robust" in name for name in self.floors)

    @property
    def named(self) -> list[str]:
        """Every metric that it reads."""
        return list(dict.fromkeys([*self.signs, *self.floors]))

    @property
    def stated(self) -> tuple[str, ...]:
        """The metrics that are always given together, this one among them."""
        names = [self.metric, "collapse_percent"] if self.is_elbo else [*ACCURACIES, self.metric]
        return tuple(dict.fromkeys([*names, *(ACCURACIES if self.attacked else ()), *self.floors]))

    @property
    def label(self) -> str:
        """Its name in sentences and figures."""
        if len(self.terms) == 1:
            return metric_label(self.metric)
        parts = [f"minus {name}" if self.merit(sign) < 0 else name for name, sign in self.signs.items()]
        return f"mean of {' and '.join(map(metric_label, parts))}"

    @property
    def worst(self) -> float:
        """What a seed that diverged scores."""
        return 0.0 if self.is_accuracy else self.merit(-math.inf)

    @property
    def unit(self) -> str | None:
        """The unit that margins are given in, where the metric's scale is known."""
        if self.is_accuracy:
            return "points"
        return "nats" if self.is_elbo else None

    @property
    def units_in_one(self) -> float:
        return 100 if self.is_accuracy else 1

    @property
    def training_curve(self) -> str:
        """The key of the curve that shows how training went."""
        return "train/elbo" if self.is_elbo else "train/loss"

    @property
    def direction(self) -> Literal["maximize", "minimize"]:
        """The direction as Optuna names it."""
        return "maximize" if self.maximised else "minimize"

    def key(self, split: str) -> str:
        return f"{split}/{self.metric}"

    def merit(self, score: float) -> float:
        """Return a number that is higher for a better score, or for a better difference of two."""
        return score if self.maximised else -score

    def worst_of(self, key: str) -> float:
        """Return what a lost seed counts as in any metric, such as `val/clean_accuracy`."""
        name = key.partition("/")[2]
        if name == self.metric:
            return self.worst
        return 0.0 if PROBE_ACCURACY.fullmatch(name) else -math.inf

    def with_mean[Score](self, scores: Mapping[str, Score], split: str) -> dict[str, Score]:
        """Add the mean of several terms to numbers or tensors that are keyed `SPLIT/NAME`, if all are there."""
        found: dict[str, Any] = dict(scores)
        if len(self.terms) > 1 and all(f"{split}/{name}" in found for name in self.signs):
            total = sum(self.merit(sign) * found[f"{split}/{name}"] for name, sign in self.signs.items())
            found[self.key(split)] = total / len(self.terms)
        return found

    def missed_floors(self, metrics: Mapping[str, float]) -> list[str]:
        """Return the names of the floors that these validation metrics lie under."""
        return [name for name, floor in self.floors.items() if is_under(metrics[f"val/{name}"], floor)]

    def format(self, score: float) -> str:
        return f"{score:.3f}" if self.is_accuracy else format_metric(self.metric, score)

    def format_margin(self, difference: float) -> str:
        return f"{self.units_in_one * difference:+.1f}" if self.unit else f"{difference:+.3g}"

    def floors_in_words(self) -> str:
        return " and ".join(f"{metric_label(name)} at least {floor:g}" for name, floor in self.floors.items())

    def scores_of_a_lost_seed(self) -> dict[str, float]:
        """Return what a diverged trial logs for each split, so that no earlier score stands for it."""
        accuracies = ACCURACIES if self.attacked else ACCURACIES[:1]
        floors = {name: self.worst_of(f"val/{name}") for name in self.floors}
        return dict.fromkeys(accuracies, 0.0) | floors | {self.metric: self.worst}


def is_under(value: Any, floor: float) -> Any:
    """A mean of shares that equals its floor can come out a rounding error below it."""
    return value < floor - 1e-9 * abs(floor)


def metric_label(name: str) -> str:
    if name in ELBOS:
        return name.replace("_", " ").replace("elbo", "ELBO")
    return name.replace("_", " ") if PROBE_ACCURACY.search(name) else name


def format_metric(name: str, value: float) -> str:
    if PROBE_ACCURACY.fullmatch(name):
        return f"{value:.3f}"
    return f"{value:.1f}" if name in (*ELBOS, "collapse_percent") else f"{value:.4g}"


ROBUST_ACCURACY = Objective(("robust_accuracy",))
CLEAN_ACCURACY = Objective(("clean_accuracy",))
ELBO = Objective(("elbo",))
