"""A sweep: a question, and what to vary to answer it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

    from trainables.config import Value
    from trainables.data.named import DataSource
    from trainables.method import Method

type Setting = Value | Sequence[Value] | BaseDistribution
"""A fixed value, a list of values, or an Optuna range."""


@dataclass(frozen=True)
class Arm:
    """A method with values of its own: a baseline, or one of several on the axis. `name` defaults to the method's."""

    method: type[Method]
    pins: Mapping[str, Any] = field(default_factory=dict)
    """A single value is pinned, and a list or a range is tuned for this arm alone. Only `--set ARM.KEY` changes one."""
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.method.name)


@dataclass(frozen=True)
class Fit:
    """Parameters that only the grid cells with the values `where` have. TPE fits them in each such cell."""

    where: Mapping[str, Value]
    space: Mapping[str, Setting]


@dataclass(frozen=True, kw_only=True)
class Scale:
    """A size to run a sweep at. `settings` act as `--set` does, except that data sizes are only caps."""

    data: DataSource = "digits"
    """A name, a path, a torch `Dataset`, or one for each of `train`, `val` and `test`."""
    seeds: int = 2
    trials: int = 2
    confirm_seeds: int = 3
    audit_size: int | None = None
    """Test images for the audit; by default 50 at `smoke`, 1,000 at `paper`, and otherwise 500."""
    settings: Mapping[str, Setting] = field(default_factory=dict)
    arms: Mapping[str, Mapping[str, Setting]] = field(default_factory=dict)
    """Settings for single arms, by name. They override `settings`, and unlike pins they yield to `--set`."""
    fit_budget: int = 8
    """How many times `trials` configurations an arm with fitted parameters gets."""


@dataclass(frozen=True, kw_only=True)
class Sweep:
    question: str
    method: type[Method] | Sequence[type[Method] | Arm]
    """Several methods make `method` an axis."""
    axis: Mapping[str, Setting] = field(default_factory=dict)
    nuisance: Mapping[str, Setting] = field(default_factory=dict)
    baselines: Sequence[type[Method] | Arm] = ()
    fit: Fit | None = None
    objective: str | Sequence[str] = "robust_accuracy"
    """Any metrics that trials log on validation. Several are averaged, and `-NAME` is minimised."""
    at_least: Mapping[str, float] = field(default_factory=dict)
    """Floors on validation that the winner and each baseline must meet."""
    confirm_all: bool | None = None
    """Whether every arm is confirmed and set against the baselines. By default only in a file named `compare_...`."""
    scales: Mapping[str, Scale] = field(default_factory=lambda: {"quick": Scale()})

    @property
    def members(self) -> list[type[Method] | Arm]:
        return list(self.method) if isinstance(self.method, Sequence) else [self.method]

    @property
    def arms(self) -> list[Arm]:
        """The methods on the axis."""
        return [member if isinstance(member, Arm) else Arm(member) for member in self.members]

    def settings_at(self, scale: str) -> dict[str, Setting]:
        return {**self.nuisance, **(self.fit.space if self.fit else {}), **self.axis, **self.scales[scale].settings}
