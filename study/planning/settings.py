"""Reading `--set KEY=VALUE`, and a sweep's own settings, into checked Optuna distributions."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import Field, dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from search_spaces.sweep import Setting
from study.base.text import format_value, in_order, join_list, split_key
from study.planning.commas import refuse_ambiguous
from trainables.config import KINDS, PENALTY_BOUNDS, Value, bounded, check, is_optional, kind
from trainables.errors import BadInput

TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
GREEK = {"ρ": "rho", "σ2": "sigma2", "γ": "gamma", "τ": "tau", "β": "beta"}


@dataclass
class _OnePenalty:
    probe_penalty: float = bounded(0.01, *PENALTY_BOUNDS)


def split_settings(typed: Iterable[str], names: Collection[str] = (), files: Collection[str] = ()) -> dict[str, str]:
    """Return each key, spelled as in `names` if it is there, with its unparsed value. A repeated key lists its values.

    The value of a key among `files` is taken letter for letter.
    """
    settings: dict[str, list[str]] = {}
    for text in typed:
        # Pasted text brings wide digits, no-break spaces and typographic signs.
        plain = unicodedata.normalize("NFKC", text).replace("−", "-").replace("×", "x")
        key, equals, value = (part.strip().strip("'\"") for part in plain.partition("="))
        if not (key and equals and value):
            raise BadInput(f"--set {text} is not KEY=VALUE; write, for example, --set epochs=10")
        arm, name = split_key(key)
        name = _as_declared(name.strip().replace("-", "_"), [*names, *files])
        key = f"{arm.strip()}.{name}" if arm else name
        if key in files:
            value = text.partition("=")[2].strip()
        values = settings.setdefault(key, [])
        if value not in values:
            values.append(value)
        if key in files and len(values) > 1:
            raise BadInput(f"{key} names one file, and was given {values[0]} and {value}; give each its own --name")
    return {key: join_list(values) for key, values in settings.items()}


def _as_declared(typed: str, names: Collection[str]) -> str:
    """The name itself, or else the only one that differs from it in letter case or by a Greek letter."""
    if typed in names:
        return typed
    spelled_out = GREEK.get(typed, typed).replace("α", "alpha").casefold()
    alike = {name for name in names if name.casefold() == spelled_out}
    return alike.pop() if len(alike) == 1 else typed


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.strip("[]").split(",") if item.strip()]


def distribution(parameter: Field[Any], setting: Setting) -> BaseDistribution:
    """A range, or the sorted values of a list; a fixed value is a list of one."""
    if kind(parameter) == "Penalties":
        return CategoricalDistribution([_penalty_path(parameter, setting)])
    if isinstance(setting, FloatDistribution | IntDistribution):
        if setting.step != (1 if isinstance(setting, IntDistribution) else None):
            raise BadInput(f"{parameter.name} has a range with a step; list its values instead")
        return _range(parameter, str(setting.low), str(setting.high), setting.log)
    if isinstance(setting, CategoricalDistribution):
        return _listed(parameter, setting.choices)
    if not isinstance(setting, str):
        return _listed(parameter, setting if isinstance(setting, list | tuple | range) else [setting])
    if ":" not in setting or kind(parameter) == "str":
        refuse_ambiguous(parameter, setting)
        return _listed(parameter, split_list(setting))
    low, high, *scale = (part.strip().lower() for part in setting.split(":"))
    if "," in setting or scale not in ([], ["log"]):
        raise BadInput(f"{parameter.name}={setting} is not one range; write LOW:HIGH or LOW:HIGH:log")
    return _range(parameter, low, high, log=bool(scale))


def _penalty_path(parameter: Field[Any], setting: Setting) -> str:
    """Read penalties as any list of numbers is read, and join them into one value."""
    penalty = _OnePenalty.__dataclass_fields__["probe_penalty"]
    listed = distribution(penalty, setting)
    if not isinstance(listed, CategoricalDistribution):
        raise BadInput(f"{parameter.name} takes a list and not a range, such as {parameter.name}=0.01,0.1,1")
    return ",".join(map(format_value, listed.choices))


def value(parameter: Field[Any], text: str) -> Value:
    """One legal value of `parameter`."""
    name = parameter.name
    if kind(parameter) not in KINDS:
        raise BadInput(f"{name} has the type {kind(parameter)}; to set it, declare it as bool, int, float or str")
    if is_optional(parameter) and text.lower() == "none":
        return None
    parsed = _parse(parameter, text)
    if parsed is None:
        wanted = {"bool": "true or false", "int": "a whole number such as 10"}
        raise BadInput(f"{name}={text} is not {wanted.get(kind(parameter), 'a number such as 0.1, 1e-3 or 8/255')}")
    check(parameter, parsed)
    return parsed


def _parse(parameter: Field[Any], text: str) -> Value:
    """None where the text is no value of the parameter's type."""
    if kind(parameter) == "bool":
        return TRUTH.get(text.lower())
    if "choices" in parameter.metadata:
        choices = {format_value(choice): choice for choice in parameter.metadata["choices"]}
        alike = [choice for spelled, choice in choices.items() if _folded(spelled) == _folded(text)]
        return choices.get(text, alike[0] if len(alike) == 1 else text)
    if kind(parameter) == "Widths":
        return _folded(text)
    if kind(parameter) not in ("int", "float"):
        return text
    if re.match(r"0\d", text):  # what is left of 1,024 or 0,05
        raise BadInput(f"{parameter.name} has the value {text}; commas separate values, so write 1024 or 0.05")
    numerator, slash, denominator = text.partition("/")
    try:
        number = float(numerator) / (float(denominator) if slash else 1) + 0.0  # adding turns -0.0 into 0.0
    except ValueError, ZeroDivisionError:
        return None
    if kind(parameter) == "int":
        return int(number) if number.is_integer() else None
    return number if math.isfinite(number) else None


def _folded(text: str) -> str:
    return text.casefold().replace(" ", "")


def _listed(parameter: Field[Any], items: Iterable[object]) -> CategoricalDistribution:
    values: Mapping[str, Any] = {
        format_value(parsed): parsed for parsed in (value(parameter, str(item)) for item in items)
    }
    if not values:
        raise BadInput(f"{parameter.name} has no values; write, for example, {parameter.name}={parameter.default}")
    return CategoricalDistribution(in_order(values.values()))


def _range(parameter: Field[Any], low_text: str, high_text: str, log: bool) -> BaseDistribution:
    name = parameter.name
    if kind(parameter) not in ("int", "float"):
        listed = join_list([low_text, high_text]).replace(" ", "")
        raise BadInput(f"{name} is not a number, so it takes a list and not a range: {name}={listed}")
    low, high = value(parameter, low_text), value(parameter, high_text)
    if not (isinstance(low, int | float) and isinstance(high, int | float)):
        raise BadInput(f"a range of {name} needs a number at each end")
    upwards = f"{low_text}:{high_text}" if low <= high else f"{high_text}:{low_text}"
    if log and min(low, high) <= 0:
        raise BadInput(f"a log range of {name} must start above 0; raise its low end, or write {name}={upwards}")
    if low > high:
        scale = ":log" if log else ""
        raise BadInput(f"{name}={low_text}:{high_text}{scale} runs backwards; write {name}={upwards}{scale}")
    if low == high:
        return _listed(parameter, [low_text])
    if kind(parameter) == "int":
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)
