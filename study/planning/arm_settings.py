"""Settings for one arm, written `ARM.KEY`, and the keys that may not be shared."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from optuna.distributions import BaseDistribution

from search_spaces import Arm
from search_spaces.sweep import Setting
from study.base.text import split_key
from study.planning.arms import checked_arm, spelled_plainly
from study.planning.distributions import Space
from trainables.config import declaring_config
from trainables.errors import BadInput, unknown
from trainables.method import Method


def by_arm_names[Given](
    settings: Mapping[str, Given], arms: Sequence[Arm], baselines: Sequence[Arm], axis: Collection[str]
) -> dict[str, Given]:
    """Spell each `ARM.KEY` with an arm's own name. A method's name stands for all its arms that do not pin the key."""
    named = {}
    for typed, setting in settings.items():
        owner, key = split_key(typed)
        if not owner:
            named[key] = setting
            continue
        found = _arms_called(owner, [*arms, *baselines])
        if key in axis and any(arm in arms for arm in found):
            if len(arms) > 1:
                raise BadInput(f"{key} is on the axis, so its methods share its values; write {key}, not {typed}")
            named[key] = setting
        elif free := [arm for arm in found if len(found) == 1 or key not in arm.pins]:
            named |= {f"{arm.name}.{key}": setting for arm in free}
        else:
            raise BadInput(f"every arm of {owner} pins {key}; name one of them, as in {found[0].name}.{key}")
    return named


def _arms_called(typed: str, arms: Sequence[Arm]) -> list[Arm]:
    spelling = spelled_plainly(typed)
    found = [arm for arm in arms if spelled_plainly(arm.name) == spelling]
    found = found or [arm for arm in arms if spelled_plainly(arm.method.name) == spelling]
    if not found:
        raise unknown("arm", typed, dict.fromkeys(arm.name for arm in arms))
    return found


def shared[Given](settings: Mapping[str, Given]) -> dict[str, Given]:
    return {key: setting for key, setting in settings.items() if not split_key(key)[0]}


def of_arm[Given](settings: Mapping[str, Given], arm: Arm) -> dict[str, Given]:
    return {split_key(key)[1]: setting for key, setting in settings.items() if split_key(key)[0] == arm.name}


def with_own_settings(
    arms: Sequence[Arm], defaults: Mapping[str, Setting], typed: Mapping[str, Setting], overridden: Collection[str]
) -> tuple[list[Arm], Space]:
    """Return the arms with their single values as pins, and their lists and ranges as nuisances named `ARM.KEY`.

    `defaults` yield to an arm's own values and to the `overridden` keys. What is `typed` for an arm yields to nothing.
    """
    pinned, nuisance = [], Space()
    for arm in arms:
        shares_its_name = [other.name for other in arms].count(arm.name) > 1
        given = {key: setting for key, setting in of_arm(defaults, arm).items() if key not in overridden}
        given |= arm.pins
        given |= {key: text for key, text in of_arm(typed, arm).items() if not (shares_its_name and key in arm.pins)}
        pins = {}
        for key, setting in checked_arm(replace(arm, pins=given)).pins.items():
            if not isinstance(setting, BaseDistribution):
                pins[key] = setting
            elif shares_its_name and key in arm.pins:
                raise BadInput(f"two arms are named {arm.name}, and one has its own values of {key}; give it a name")
            else:
                nuisance[f"{arm.name}.{key}"] = setting
        pinned.append(replace(arm, pins=pins))
    return pinned, nuisance


def refuse_namesakes(keys: Iterable[str], arms: Sequence[Arm]) -> None:
    """Two methods share a key only if they inherit it from one `Config`. Otherwise it may mean anything in each."""
    for key in keys:
        meanings = {declaring_config(arm.method.Config, key): arm for arm in reversed(arms) if _takes(arm, key)}
        if len(meanings) > 1:
            second, first, *_ = (arm.name for arm in meanings.values())
            raise BadInput(
                f"{key} of {first} and {key} of {second} are unrelated parameters; "
                f"say whose is meant, as {first}.{key} or {second}.{key}"
            )


def apart_from_axis(baseline: Arm, axis: Iterable[str], method: type[Method]) -> dict[str, Setting]:
    """Return, by `ARM.KEY`, the defaults of a baseline's parameters that only have the name of one on the axis."""
    return {
        f"{baseline.name}.{key}": baseline.method.parameters_by_name()[key].default
        for key in axis
        if _takes(baseline, key)
        and declaring_config(baseline.method.Config, key) is not declaring_config(method.Config, key)
    }


def _takes(arm: Arm, key: str) -> bool:
    return key in arm.method.parameters_by_name() and key not in arm.pins
