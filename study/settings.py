"""Reading `--set KEY=VALUE`, and a sweep's own settings, into checked Optuna distributions."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import Field
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from search_spaces.sweep import Setting
from study.analysis.phrases import spell
from trainables.config import PATHS, Value, check, kind
from trainables.errors import BadInput

TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
GREEK = {"ρ": "rho", "σ2": "sigma2", "γ": "gamma", "τ": "tau", "β": "beta"}


def split_settings(typed: Iterable[str]) -> dict[str, str]:
    """Keys and their unparsed values. A repeated key lists its values."""
    settings: dict[str, list[str]] = {}
    for text in typed:
        # Pasted text brings wide digits, no-break spaces and typographic signs.
        plain = unicodedata.normalize("NFKC", text).replace("−", "-").replace("×", "x")
        key, equals, value = (part.strip().strip("'\"") for part in plain.partition("="))
        if not (key and equals and value):
            raise BadInput(f"--set {text} is not KEY=VALUE; write, for example, --set epochs=10")
        key = GREEK.get(key, key).replace("α", "alpha").lower().replace("-", "_")
        if key in PATHS:
            settings[key] = [text.partition("=")[2].strip()]
            continue
        values = settings.setdefault(key, [])
        if value not in values:
            values.append(value)
    return {key: ",".join(values) for key, values in settings.items()}


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.strip("[]").split(",") if item.strip()]


def distribution(parameter: Field[Any], setting: Setting) -> BaseDistribution:
    """A range, or the sorted values of a list; a fixed value is a list of one."""
    if isinstance(setting, FloatDistribution | IntDistribution):
        if setting.step != (1 if isinstance(setting, IntDistribution) else None):
            raise BadInput(f"{parameter.name} has a range with a step; list its values instead")
        return _range(parameter, str(setting.low), str(setting.high), setting.log)
    if isinstance(setting, CategoricalDistribution):
        return _listed(parameter, setting.choices)
    if not isinstance(setting, str) or parameter.name in PATHS:
        return _listed(parameter, setting if isinstance(setting, list | tuple | range) else [setting])
    if ":" not in setting or kind(parameter) == "str":
        return _listed(parameter, split_list(setting))
    low, high, *scale = (part.strip().lower() for part in setting.split(":"))
    if "," in setting or scale not in ([], ["log"]):
        raise BadInput(f"{parameter.name}={setting} is not one range; write LOW:HIGH or LOW:HIGH:log")
    return _range(parameter, low, high, log=bool(scale))


def value(parameter: Field[Any], text: str) -> Value:
    """One legal value of `parameter`."""
    name, parsed = parameter.name, _parse(parameter, text)
    if parsed is None:
        wanted = {"bool": "true or false", "int": "a whole number such as 10"}
        raise BadInput(f"{name}={text} is not {wanted.get(kind(parameter), 'a number such as 0.1, 1e-3 or 8/255')}")
    check(parameter, parsed)
    return parsed


def _parse(parameter: Field[Any], text: str) -> Value | None:
    if kind(parameter) == "bool":
        return TRUTH.get(text.lower())
    if kind(parameter) == "Widths" or "choices" in parameter.metadata:
        return text.lower().replace(" ", "")
    if kind(parameter) not in ("int", "float"):
        return text
    if re.match(r"0\d", text):  # what is left of 1,024 or 0,05
        raise BadInput(f"{parameter.name} has the value {text}; commas separate values, so write 1024 or 0.05")
    numerator, slash, denominator = text.partition("/")
    try:
        number = float(numerator) / (float(denominator) if slash else 1) + 0.0  # adding turns -0.0 into 0.0
    except (ValueError, ZeroDivisionError):
        return None
    if kind(parameter) == "int":
        return int(number) if number.is_integer() else None
    return number if math.isfinite(number) else None


def _listed(parameter: Field[Any], items: Iterable[object]) -> CategoricalDistribution:
    values: Mapping[str, Any] = {spell(parsed): parsed for parsed in (value(parameter, str(item)) for item in items)}
    if not values:
        raise BadInput(f"{parameter.name} has no values; write, for example, {parameter.name}={parameter.default}")
    return CategoricalDistribution(sorted(values.values()))


def _range(parameter: Field[Any], low_text: str, high_text: str, log: bool) -> BaseDistribution:
    name = parameter.name
    if kind(parameter) not in ("int", "float"):
        raise BadInput(f"{name} is not a number, so it takes a list and not a range: {name}={low_text},{high_text}")
    low, high = float(value(parameter, low_text)), float(value(parameter, high_text))
    if low > high:
        raise BadInput(f"{name}={low_text}:{high_text} runs backwards; write {name}={high_text}:{low_text}")
    if log and low <= 0:
        raise BadInput(f"a log range of {name} must start above 0; raise its low end, or write {low_text}:{high_text}")
    if low == high:
        return _listed(parameter, [low_text])
    if kind(parameter) == "int":
        return IntDistribution(int(low), int(high), log=log)
    return FloatDistribution(low, high, log=log)
