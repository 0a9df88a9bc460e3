"""What a study is: all that must stay the same for a launch to extend it."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

from study.base.text import format_value, join_list, label
from trainables.config import Config, Params, earlier_value
from trainables.objective import Objective

SOURCE = "source of the method"
FINGERPRINT = "data fingerprint"


@dataclass(frozen=True, kw_only=True)
class Dimension:
    """The values of one varied parameter: a list, or a range from `low` to `high`."""

    values: list[Any]
    """These are sorted, and empty for a range."""
    low: Any
    high: Any
    log: bool = False
    least: float = -math.inf
    most: float = math.inf
    """A launch would refuse a value under `least` or over this."""

    @property
    def numeric(self) -> bool:
        return self.low is not None and not isinstance(self.low, str | bool)

    def as_setting(self) -> str:
        """Return it as `--set` takes it."""
        if self.values:
            return join_list(map(format_value, self.values))
        return f"{format_value(self.low)}:{format_value(self.high)}{':log' if self.log else ''}"

    def to_json(self) -> dict[str, Any]:
        return {"values": self.values, "low": self.low, "high": self.high, "log": self.log}


def dimensions_from_json(stored: dict[str, Any]) -> dict[str, Dimension]:
    return {key: Dimension(**dimension) for key, dimension in stored.items()}


def dimensions_to_json(dimensions: dict[str, Dimension]) -> dict[str, Any]:
    return {key: dimension.to_json() for key, dimension in dimensions.items()}


@dataclass(frozen=True)
class ArmDefinition:
    name: str
    method: str
    pins: Params


@dataclass(frozen=True, kw_only=True)
class Definition:
    arms: list[ArmDefinition]
    """The methods on the axis."""
    baselines: list[ArmDefinition]
    axis: list[str]
    objective: Objective
    scale: str
    data: str
    data_fingerprint: str
    source: str | None
    """The digest of the user's code, or None where all methods are built in."""
    fixed: dict[str, Params]
    """For each method, every parameter that the study does not vary, defaults included."""
    tuned: dict[str, Dimension]
    """The nuisance and fitted parameters."""

    def value(self, key: str) -> Any:
        """Return a parameter that defines the score. A study from before it existed has its earlier value."""
        for params in self.fixed.values():
            if key in params:
                return params[key]
        return earlier_value(Config.__dataclass_fields__[key])

    def pins_of(self, arm: str) -> Params:
        return next(other.pins for other in (*self.arms, *self.baselines) if other.name == arm)

    def fixed_in_words(self) -> dict[str, str]:
        """Return each fixed parameter's value, by method where the methods differ in it."""
        by_key: dict[str, dict[str, str]] = {}
        for method, params in self.fixed.items():
            arms = [arm for arm in (*self.arms, *self.baselines) if arm.method == method]
            for key, value in params.items():
                if arms and all(f"{arm.name}.{key}" in self.tuned for arm in arms):
                    continue
                by_key.setdefault(key, {})[method] = format_value(value)
        words = {}
        for key, by_method in by_key.items():
            if len(set(by_method.values())) == 1:
                words[key] = next(iter(by_method.values()))
            else:
                words[key] = ",".join(f"{method}:{value}" for method, value in by_method.items())
        return words

    def in_words(self) -> dict[str, str]:
        """Return it as reports and refusals show it. Two definitions are the same if these words are."""
        words = {
            "method": ", ".join(arm.name for arm in self.arms),
            "axis": ", ".join(self.axis),
            "objective": ",".join(self.objective.terms),
            **({"floors": label(self.objective.floors)} if self.objective.floors else {}),
            "scale": self.scale,
            "data": self.data,
            FINGERPRINT: self.data_fingerprint,
            "baselines": ", ".join(baseline.name for baseline in self.baselines) or "none",
        }
        for baseline in self.baselines:
            words[f"baseline {baseline.name}"] = f"{baseline.method} {label(baseline.pins)}".strip()
        for arm in self.arms:
            if arm.pins:
                words[f"arm {arm.name}"] = f"{arm.method} {label(arm.pins)}"
        if self.source:
            words[SOURCE] = self.source
        return words | self.fixed_in_words() | {key: tuned.as_setting() for key, tuned in self.tuned.items()}

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"tuned": dimensions_to_json(self.tuned)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "arms": [ArmDefinition(**arm) for arm in stored["arms"]],
            "baselines": [ArmDefinition(**arm) for arm in stored["baselines"]],
            "objective": Objective(tuple(stored["objective"]["terms"]), stored["objective"]["floors"]),
            "tuned": dimensions_from_json(stored["tuned"]),
        }
        return cls(**stored | typed)
