"""Reading the events of format 1 as those of today's format. The log itself is never rewritten.

Format 1 kept a definition as display text, so this is the one place where such text is parsed. Its numbers have six
digits and no type, and are replaced by the exact values as launches and trials bring them.
"""

import json
import re
from dataclasses import replace
from typing import Any

from study.analysis.definition import FINGERPRINT, SOURCE, ArmDefinition, Definition, Dimension
from study.base.text import format_value, in_order
from study.storage.records import Configuration, Launch, Request
from trainables.config import Params
from trainables.objective import Objective

NUMBER = r"-?[0-9.]+(?:e[+-][0-9]+)?"
LITERALS = {"true": True, "false": False, "None": None}


def upgrade_definition(words: dict[str, str]) -> Definition:
    words = dict(words)
    arm_names, baseline_names = words.pop("method").split(", "), words.pop("baselines").split(", ")
    arms = [_arm(name, words.pop(f"arm {name}", name)) for name in arm_names]
    baselines = [_arm(name, words.pop(f"baseline {name}")) for name in baseline_names if f"baseline {name}" in words]
    definition = Definition(
        arms=arms,
        baselines=baselines,
        axis=words.pop("axis").split(", "),
        objective=Objective((words.pop("objective"),)),
        scale=words.pop("scale"),
        data=words.pop("data"),
        data_fingerprint=words.pop(FINGERPRINT),
        source=words.pop(SOURCE, None),
        fixed={arm.method: {} for arm in (*arms, *baselines)},
        tuned={},
    )
    for key, text in words.items():
        if ends := re.fullmatch(f"({NUMBER}):({NUMBER})(:log)?", text):
            definition.tuned[key] = Dimension(values=[], low=_value(ends[1]), high=_value(ends[2]), log=bool(ends[3]))
        elif re.fullmatch(r"\w+:[^,]+(,\w+:[^,]+)+", text):
            for method, _, value in (item.partition(":") for item in text.split(",")):
                definition.fixed.setdefault(method, {})[key] = _value(value)
        elif re.search(r",\S", text):
            values = [_value(item) for item in text.split(",")]
            definition.tuned[key] = Dimension(values=values, low=values[0], high=values[-1])
        else:
            for params in definition.fixed.values():
                params[key] = _value(text)
    return definition


def upgrade_launch(event: dict[str, Any], earlier: list[Launch], definition: Definition) -> Launch:
    """A launch of format 1 asked for the union of all before it. This also makes `definition.tuned` exact."""
    definition.tuned.update(_dimensions(event["nuisance"]))
    request = Request(_dimensions(event["axis"]), event["seeds"], event["trials"], event["confirm_seeds"])
    requests = [*(earlier[-1].requests if earlier else []), request]
    confirm_seeds = max(other.confirm_seeds for other in requests)
    added: dict[str, Any] = {
        "request": request,
        "requests": requests,
        "budget": None,
        "looks": [confirm_seeds] if confirm_seeds else [],
        "withdrawn": frozenset(),
        "study": None,
        "stated": list(event["options"]["settings"]),
        "defaults": {},
        "length_keys": {arm.name: _length_key(arm, definition) for arm in definition.arms},
    }
    return Launch(**{key: (event | added)[key] for key in Launch.__dataclass_fields__})


def upgrade_configuration(stored: dict[str, Any], definition: Definition) -> Configuration:
    """Only its name said what was varied. This also makes the definition's fixed and pinned values exact."""
    varied = [key for key in ("method", *stored["params"]) if f" {key}=" in f" {stored['name']}"]
    configuration = Configuration(
        **stored, from_range=stored["sampled"] and stored["arm"] == stored["name"], varied=varied
    )
    for params in (*definition.fixed.values(), definition.pins_of(configuration.alias)):
        for key, value in configuration.params.items():
            if key in params and params[key] != value and format_value(params[key]) == format_value(value):
                params[key] = value
    if "init" not in configuration.params and configuration.method in definition.fixed:
        definition.fixed[configuration.method]["init"] = "none"  # Only some methods took a checkpoint then.
    for number, arm in enumerate(definition.arms):
        if arm.name == configuration.alias and arm.method != configuration.method:  # It had a name and no pins.
            definition.arms[number] = replace(arm, method=configuration.method)
            own = definition.fixed.pop(arm.method)
            definition.fixed[configuration.method] = own | definition.fixed.get(configuration.method, {})
    return configuration


def _arm(name: str, text: str) -> ArmDefinition:
    method, *pinned = re.split(r" (?=\w+=)", text)
    pins: Params = {key: _value(value) for key, _, value in (pin.partition("=") for pin in pinned)}
    return ArmDefinition(name, method, pins)


def _value(text: str) -> Any:
    if re.fullmatch(r"-?(0|[1-9][0-9]*)", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?", text) and format_value(float(text)) == text:
        return float(text)
    return LITERALS.get(text, text)


def _dimensions(space: dict[str, str]) -> dict[str, Dimension]:
    """Format 1 kept each one as Optuna's JSON."""
    dimensions = {}
    for key, text in space.items():
        stored = json.loads(text)["attributes"]
        if "choices" in stored:
            ordered = in_order(stored["choices"])
            dimensions[key] = Dimension(values=stored["choices"], low=ordered[0], high=ordered[-1])
        else:
            dimensions[key] = Dimension(values=[], low=stored["low"], high=stored["high"], log=stored["log"])
    return dimensions


def _length_key(arm: ArmDefinition, definition: Definition) -> str:
    if definition.fixed[arm.method].get("protocol", "probe") != "probe":
        return "finetune_epochs"
    return "post_epochs" if arm.method == "avae_ss" else "epochs"
