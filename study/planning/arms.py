"""A sweep's arms and settings, checked against the methods' parameters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from search_spaces import Arm
from search_spaces.sweep import Setting
from study.planning import settings
from study.planning.distributions import Space, listed_values
from study.storage.results import COLUMNS
from trainables.config import Role
from trainables.errors import BadInput, unknown
from trainables.method import Method

FLAGS = ("seeds", "trials", "confirm_seeds", "audit_size", "data", "scale")
CHOICES = ("baselines", "references")
"""The keys of `--set` that are no parameters."""


def keys_with(methods: Iterable[type[Method]], role: Role) -> list[str]:
    """Return the parameters that have this role in any of the methods."""
    return list(dict.fromkeys(key for method in methods for key in method.keys_with(role)))


def read_space(given: Mapping[str, Setting], methods: Sequence[type[Method]]) -> Space:
    """Check each setting against every method that has its key."""
    configs = [method.parameters_by_name() for method in reversed(methods)]
    keys, files = sorted({key for config in configs for key in config}), keys_with(methods, Role.FILE)
    if reserved := set(keys) & {*COLUMNS, *FLAGS, *CHOICES}:
        raise BadInput(f"a method may not have a parameter named {reserved.pop()}: that name is taken")
    if strangers := [key for key in given if key not in keys]:
        raise unknown("key", strangers[0], keys)
    space = {}
    for key, setting in given.items():
        if key in files and isinstance(setting, str):
            setting = [setting]  # A comma in a file's name makes no list.
        for config in configs:
            if key in config:
                space[key] = settings.distribution(config[key], setting)
    return space


def checked_arm(given: type[Method] | Arm) -> Arm:
    """Return it with each single value parsed, and each list or range as a distribution."""
    arm = given if isinstance(given, Arm) else Arm(given)
    for key in keys_with([arm.method], Role.SCORING) + keys_with([arm.method], Role.FILE):
        if key in arm.pins and (key, arm.pins[key]) not in [("init", "none"), ("backbone_weights", "none")]:
            raise BadInput(f"the arm {arm.name} may not pin {key}, which is one for the whole study")
    own = read_space(arm.pins, [arm.method])
    return replace(arm, pins={key: listed_values(one)[0] if one.single() else one for key, one in own.items()})


def spelled_plainly(name: str) -> str:
    return name.lower().replace("-", "_")


def choose_names(kind: str, typed: str | None, names: list[str], *also_valid: str) -> list[str]:
    """Return the names that the user kept, in the sweep's order."""
    if len(set(names)) < len(names):
        raise BadInput(f"two {kind}s share a name ({', '.join(names)}); give each its own")
    if typed is None:
        return names
    kept = [spelled_plainly(item) for item in settings.split_list(typed)]
    by_spelling = {spelled_plainly(name): name for name in names}
    for item in kept or [typed]:
        if item not in [*by_spelling, *also_valid]:
            raise unknown(kind, item, [*names, *also_valid])
    return [name for spelling, name in by_spelling.items() if spelling in kept]
