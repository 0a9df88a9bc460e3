"""One trial in this process, with no Ray: for `--debug` and for notebooks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from study.planning.distributions import points
from study.planning.plan import Plan
from study.storage.records import Configuration
from trainables.checkpoint import classifier_from
from trainables.hardware import best_device
from trainables.training.messages import Assignment, Point
from trainables.training.trial import Trial


@dataclass(frozen=True)
class TrainedTrial:
    model: nn.Module
    """It maps images in 0..1 to logits, in eval mode."""
    metrics: dict[str, float]
    curves: dict[str, dict[int, float]]
    """By metric, its value at each epoch."""
    checkpoint: bytes

    def save(self, path: str | Path) -> None:
        """Write the checkpoint, for `trainables.load`, `init=` and `study.evaluate`."""
        Path(path).expanduser().write_bytes(self.checkpoint)

    def __repr__(self) -> str:
        return f"TrainedTrial(metrics={self.metrics})"


def first_configuration(plan: Plan) -> Configuration:
    """Return the first of the user's own methods, or else the first on the axis. A range is taken at its middle."""
    found = [pair[0] for point in points(plan.space.varied, len(plan.space.arms)) for pair in plan.space.arms_at(point)]
    return next((configuration for configuration in found if configuration.method in plan.own_methods), found[0])


def train_here(plan: Plan, configuration: Configuration, seed: int, show: Callable[[Point], None]) -> TrainedTrial:
    """Train and score on validation. Whatever the method raises reaches the caller."""
    device = torch.device("cpu") if plan.execution.gpus == 0 else best_device()
    assignment = Assignment(
        trial=0, method=configuration.method, params=configuration.params, seed=seed, objective=plan.objective
    )
    trial = Trial(assignment, plan.methods, plan.data.to(device), init=plan.init, pretrained=plan.pretrained)
    update = trial.new_update()
    while update.state == "unfinished":
        if (means := trial.loop.step()) is not None:
            trial.end_epoch(means, update)
            show(update.points[-1])
    assert update.checkpoint
    curves: dict[str, dict[int, float]] = {}
    for point in update.points:
        for key, value in point.metrics.items():
            curves.setdefault(key, {})[point.epoch] = value
    model = classifier_from(update.checkpoint, plan.loadable_methods)
    return TrainedTrial(model, update.points[-1].metrics, curves, update.checkpoint)
