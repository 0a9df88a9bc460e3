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
    arm = given if isinstance(given, Arm) else Arm(given)
    if shared := set(arm.pins) & {*arm.method.keys_with(Role.SCORING), *arm.method.keys_with(Role.FILE)}:
        raise BadInput(f"the arm {arm.name} may not pin {shared.pop()}, which is one for the whole study")
    pins = read_space(arm.pins, [arm.method])
    if several := [key for key, choice in pins.items() if not choice.single()]:
        raise BadInput(
            f"the arm {arm.name} has several values for {several[0]}, and an arm pins one; "
            f"make an arm for each value, or give {several[0]} to the sweep's nuisance"
        )
    return replace(arm, pins={key: listed_values(choice)[0] for key, choice in pins.items()})


def choose_names(kind: str, typed: str | None, names: list[str], *also_valid: str) -> list[str]:
    """Return the names that the user kept, in the sweep's order."""
    if len(set(names)) < len(names):
        raise BadInput(f"two {kind}s share a name ({', '.join(names)}); give each its own")
    if typed is None:
        return names
    kept = [item.lower().replace("-", "_") for item in settings.split_list(typed)]
    by_spelling = {name.lower().replace("-", "_"): name for name in names}
    for item in kept or [typed]:
        if item not in [*by_spelling, *also_valid]:
            raise unknown(kind, item, [*names, *also_valid])
    return [name for spelling, name in by_spelling.items() if spelling in kept]
