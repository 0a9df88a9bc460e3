"""The parameters that every method has, and how a parameter declares its legal values."""

import math
import re
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from enum import Enum, auto
from typing import Any, NewType

from trainables.errors import BadInput, unknown
from trainables.threat_model import NORMS, Linf

Value = bool | int | float | str | None
Params = dict[str, Any]
"""Each parameter has a `Value` of the type that its config declares."""

Widths = NewType("Widths", str)
"""Hidden layer widths, written `256x256`, or `none`."""

Penalties = NewType("Penalties", str)
"""A probe's path of penalties, written `0.01,0.1,1`. It is one value, because a trial tries them all."""

KINDS = ("bool", "int", "float", "str", "Widths", "Penalties")
"""The types of parameter that a sweep or `--set` can give values to."""

MAX_WIDTH = 16_384
MAX_SIDE = 512
LR_SCHEDULES = ("constant", "cosine", "triangle", "steps")
PENALTY_BOUNDS = (1e-8, 1e4)


class Role(Enum):
    """What a parameter means to a study. A subclass that redeclares a parameter inherits every role but `RADIUS`."""

    SCORING = auto()
    """It defines the score, so it has one value in a study. Otherwise arms would not be comparable."""
    PROTOCOL = auto()
    """It chooses how the classifier is made. A method without it compares only with its default."""
    SIZE = auto()
    """It is the number of images in a split."""
    FILE = auto()
    """Its value can be a file's name, and so is taken letter for letter."""
    RADIUS = auto()
    """It is an attack's radius. The data and the norm decide it, unless the user sets it."""


def with_role[Default](parameter: Default, *roles: Role) -> Default:
    """Give roles to a parameter, which is a plain default or a declaration such as `bounded(20, 1)`."""
    return _with_metadata(parameter, dict.fromkeys(roles, True))


def added[Default](parameter: Default, *, earlier: Value) -> Default:
    """Declare a parameter that came after a release. Studies and checkpoints stored without it take `earlier`."""
    return _with_metadata(parameter, {"earlier": earlier})


def _with_metadata(parameter: Any, metadata: dict[Any, Any]) -> Any:
    if isinstance(parameter, Field):
        return field(default=parameter.default, metadata={**parameter.metadata, **metadata})
    return field(default=parameter, metadata=metadata)


def earlier_value(parameter: Field[Any]) -> Any:
    """Return the value that reproduces the behaviour from before this parameter existed."""
    return parameter.metadata.get("earlier", parameter.default)


def declarations(config: type, name: str) -> list[Field[Any]]:
    """Return the parameter as this config class declares it, and then as each of its ancestors does."""
    by_class = [getattr(ancestor, "__dataclass_fields__", {}) for ancestor in config.__mro__]
    return [declared[name] for declared in by_class if name in declared]


def declaring_config(config: type, name: str) -> type | None:
    """Return the earliest of this config class and its ancestors that has the parameter."""
    having = [ancestor for ancestor in config.__mro__ if name in getattr(ancestor, "__dataclass_fields__", {})]
    return having[-1] if having else None


def has_role(config: type, name: str, role: Role) -> bool:
    found = declarations(config, name)
    if role is Role.RADIUS:  # Whoever redeclares a radius has chosen its value.
        found = found[:1]
    return any(role in parameter.metadata for parameter in found)


def bounded[Number: (int, float)](default: Number, low: float, high: float = math.inf) -> Number:
    """A parameter that must lie in `low..high`, both ends included."""
    return field(default=default, metadata={"bounds": (low, high)})


def radius(default: float) -> float:
    """A radius in the study's norm, on pixels in 0..1. The data and the norm decide it, unless the user sets it."""
    return field(default=default, metadata={"bounds": (0, math.inf), Role.RADIUS: True})


def one_of(*choices: str, default: str = "") -> str:
    """A parameter that is one of `choices`, the first unless `default` names another."""
    return field(default=default or choices[0], metadata={"choices": choices})


def name_in(table: Mapping[str, Any], default: str) -> str:
    """A parameter that names an entry of `table`. Entries that are added after this declaration count too."""
    return field(default=default, metadata={"choices": table.keys()})


def layer_widths(widths: str) -> list[int]:
    return [] if widths == "none" else [int(width) for width in widths.split("x")]


def penalty_values(penalties: str | float) -> list[float]:
    return [float(penalty) for penalty in str(penalties).split(",")]


def kind(parameter: Field[Any]) -> str:
    """Which of `KINDS` a parameter's values have, None aside. Any other type is returned as it is written."""
    types = _type_names(parameter) - {"None", "NoneType", "Optional", "Union", "typing"}
    if types == {"int", "float"}:
        return "float"
    if "Widths" in types and types <= {"Widths", "trainables", "config"}:
        return "Widths"
    if len(types) == 1 and types <= set(KINDS):
        return types.pop()
    if types & {"Literal", "Any", "object", "Path"}:
        default = type(parameter.default).__name__
        return default if default in KINDS else "str"
    return _annotation(parameter)


def is_optional(parameter: Field[Any]) -> bool:
    return parameter.default is None or bool(_type_names(parameter) & {"None", "NoneType", "Optional"})


def _annotation(parameter: Field[Any]) -> str:
    """As text, since that is all there is where a module postpones its annotations."""
    if isinstance(parameter.type, type | NewType):
        return parameter.type.__name__
    return str(parameter.type)


def _type_names(parameter: Field[Any]) -> set[str]:
    return set(re.findall(r"\w+", _annotation(parameter)))


def check(parameter: Field[Any], value: Any) -> None:
    """Raise `BadInput` unless `value` is legal for `parameter`."""
    name = parameter.name
    if value is None and is_optional(parameter):
        return
    if "bounds" in parameter.metadata:
        low, high = parameter.metadata["bounds"]
        if name.endswith("eps") and high == 1:
            _refuse_pixel_levels(name, value)
        if not low <= value <= high:
            nearest = high if value > high else low
            raise BadInput(f"{name}={value:g} is out of range; the nearest valid value is {nearest:g}")
    if value not in parameter.metadata.get("choices", [value]):
        raise unknown(name, str(value), map(str, parameter.metadata["choices"]))
    if kind(parameter) == "Widths":
        if not re.fullmatch(r"none|[1-9][0-9]{0,8}(x[1-9][0-9]{0,8})*", value):
            raise BadInput(f"{name}={value} is not a list of layer widths; write 256x256, or none")
        if max(layer_widths(value), default=0) > MAX_WIDTH:
            raise BadInput(f"{name}={value} is too wide; the nearest valid width is {MAX_WIDTH}")


def _refuse_pixel_levels(name: str, value: float) -> None:
    if 1 < value <= 255:
        raise BadInput(f"{name}={value:g} is over 1, and pixels lie in 0..1; did you mean {value:g}/255?")
    if value > 1:
        raise BadInput(f"{name}={value:g} is out of range; the nearest valid value is 1")


@dataclass(frozen=True, kw_only=True)
class Config:
    lr: float = bounded(1e-3, 1e-12)
    """The learning rate, or its peak."""
    lr_schedule: str = one_of(*LR_SCHEDULES)
    lr_warmup: float = bounded(0.05, 0, 0.5)
    """The share of the steps over which a `cosine` or `triangle` schedule rises, before it falls to 0."""
    epochs: int = bounded(10, 1)
    batch_size: int = bounded(64, 2)
    """It is at least two, for batch norm. A training split that is smaller than this is one batch."""
    eval_every: int = bounded(0, 0)
    """Epochs between validation scores; 0 scores at the end only."""
    score_at: str = with_role(one_of("last", "best"), Role.SCORING)
    """The epoch that a trial's scores and checkpoint are from: its last, or the best of those scored on validation."""
    weight_average: float = bounded(0.0, 0, 0.99999)
    """The decay of a moving average of the weights, which is scored and saved in their place; 0 keeps none."""
    train_size: int = with_role(bounded(50_000, 2), Role.SIZE, Role.SCORING)
    val_size: int = with_role(bounded(10_000, 1), Role.SIZE, Role.SCORING)
    test_size: int = with_role(bounded(10_000, 1), Role.SIZE, Role.SCORING)
    image_size: int = with_role(bounded(0, 0, MAX_SIDE), Role.SCORING)
    """The side of the square that images are resized to; 0 leaves that to the data."""
    norm: str = with_role(name_in(NORMS, default=Linf.norm), Role.SCORING)
    """The norm of every attack, in training and in scoring."""
    eps: float = with_role(radius(0.1), Role.SCORING)
    """The radius of the scoring attack, on pixels in 0..1."""
    attack_steps: int = with_role(bounded(20, 1), Role.SCORING)
    """PGD steps of the scoring attack."""
    attack_reach: float = with_role(bounded(2.5, 1, 100), Role.SCORING)
    """The total length of those steps, in units of `eps`."""
    attack: str = added(with_role(one_of("worst", "pgd"), Role.SCORING), earlier="pgd")
    """`worst` is each image's worst of PGD on the cross-entropy and on the margin. `pgd` is the first alone."""
    probe_penalty: Penalties = added(
        with_role(Penalties("0.0001,0.001,0.003,0.01,0.03,0.1,0.3,1"), Role.SCORING), earlier="0.0001"
    )
    """The L2 penalties of the probes that a trial chooses among, on validation images."""
    init: str = added(with_role("none", Role.FILE), earlier="none")
    """A checkpoint whose weights training starts from."""

    def __post_init__(self) -> None:
        for parameter in fields(self):
            value = getattr(self, parameter.name)
            check(parameter, value)
            if Role.RADIUS in parameter.metadata and self.norm == Linf.norm:
                _refuse_pixel_levels(parameter.name, value)

    def idle(self) -> dict[str, str]:
        """The parameters that change nothing here, each with the one whose value switches it off."""
        return {"lr_warmup": "lr_schedule"} if self.lr_schedule in ("constant", "steps") else {}


@dataclass(frozen=True, kw_only=True)
class TrainingAttack(Config):
    """The parameters that all methods which attack in training share, so that one `--set` reaches them all."""

    train_eps: float = radius(0.1)
    """The radius of the training attack."""
    train_attack_steps: int = bounded(5, 1)


@dataclass(frozen=True, kw_only=True)
class SteppedAttack(TrainingAttack):
    train_attack_reach: float = bounded(1.25, 0, 100)
    """The total length of its steps, in units of `train_eps`."""
