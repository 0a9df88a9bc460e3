"""What ranks configurations. This file does not import torch, so that reports can use it."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Objective:
    metric: str
    """The name that trials log it under, after `val/` or `test/`."""
    label: str
    """Its name in sentences and figures."""
    maximised: bool = True
    worst: float
    """What a seed that diverged scores."""
    unit: str
    """The unit that margins are given in."""
    units_in_one: float = 1
    digits: int
    """The decimals that a score is shown with."""
    attacked: bool
    """Whether trials are scored under attack, and the winner is audited."""
    stated: tuple[str, str]
    """The two metrics that are always given together, this one among them."""
    training_curve: str
    """The key of the curve that shows how training went."""

    @property
    def is_accuracy(self) -> bool:
        """Whether it is a share of images, and so has a level of chance and a sampling error."""
        return self.metric.endswith("accuracy")

    @property
    def direction(self) -> Literal["maximize", "minimize"]:
        """The direction as Optuna names it."""
        return "maximize" if self.maximised else "minimize"

    def key(self, split: str) -> str:
        return f"{split}/{self.metric}"

    def merit(self, score: float) -> float:
        """Return a number that is higher for a better score, or for a better difference of two."""
        return score if self.maximised else -score

    def format(self, score: float) -> str:
        return f"{score:.{self.digits}f}"

    def scores_of_a_lost_seed(self) -> dict[str, float]:
        """Return what a diverged trial logs for each split, so that no earlier score stands for it."""
        accuracies = ["clean_accuracy", "robust_accuracy"] if self.attacked else ["clean_accuracy"]
        return dict.fromkeys(accuracies, 0.0) | {self.metric: self.worst}


def _accuracy(metric: str) -> Objective:
    return Objective(
        metric=metric,
        label=metric.replace("_", " "),
        worst=0.0,
        unit="points",
        units_in_one=100,
        digits=3,
        attacked=True,
        stated=("clean_accuracy", "robust_accuracy"),
        training_curve="train/loss",
    )


ROBUST_ACCURACY = _accuracy("robust_accuracy")
CLEAN_ACCURACY = _accuracy("clean_accuracy")
ELBO = Objective(
    metric="elbo",
    label="ELBO",
    worst=-math.inf,
    unit="nats",
    digits=1,
    attacked=False,
    stated=("elbo", "collapse_percent"),
    training_curve="train/elbo",
)
OBJECTIVES = {objective.metric: objective for objective in (ROBUST_ACCURACY, CLEAN_ACCURACY, ELBO)}
