"""A sweep: a question, and what to vary to answer it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

    from trainables.config import Value
    from trainables.method import Method

Setting: TypeAlias = "Value | Sequence[Value] | BaseDistribution"
"""A fixed value, a list of values, or an Optuna range."""


@dataclass(frozen=True)
class Baseline:
    """An arm to beat: a method with some values pinned. `name` defaults to the method's."""

    method: type[Method]
    pins: Mapping[str, Value] = field(default_factory=dict)
    name: str = ""

    @property
    def arm(self) -> str:
        return self.name or self.method.name


@dataclass(frozen=True, kw_only=True)
class Scale:
    """A size to run a sweep at. `settings` act as `--set` does, except that data sizes are only caps."""

    data: str = "digits"
    seeds: int = 2
    trials: int = 2
    confirm_seeds: int = 3
    settings: Mapping[str, Setting] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Sweep:
    question: str
    method: type[Method] | Sequence[type[Method]]
    """Several methods make `method` an axis."""
    axis: Mapping[str, Setting] = field(default_factory=dict)
    nuisance: Mapping[str, Setting] = field(default_factory=dict)
    baselines: Sequence[type[Method] | Baseline] = ()
    objective: str = "robust_accuracy"
    scales: Mapping[str, Scale] = field(default_factory=lambda: {"quick": Scale()})

    @property
    def methods(self) -> list[type[Method]]:
        return list(self.method) if isinstance(self.method, Sequence) else [self.method]
