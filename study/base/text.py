"""How values, lists and commands are written."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

MOST_NAMED = 6


def format_value(value: object, digits: int = 6) -> str:
    """Write a value as a user would type it. In a study, numbers that agree to six significant digits are one value."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def label(values: Mapping[str, object]) -> str:
    return " ".join(f"{key}={format_value(value)}" for key, value in values.items())


def split_key(key: str) -> tuple[str, str]:
    """Return the arm and the parameter of `ARM.KEY`. The arm of a plain key is empty."""
    arm, _, name = key.rpartition(".")
    return arm, name


def sort_key(value: Any) -> tuple[bool, Any]:
    """Orders the values of one parameter, among which None comes first."""
    return value is not None, value


def in_order(values: Iterable[Any]) -> list[Any]:
    return sorted(values, key=sort_key)


def join_list(items: Iterable[str]) -> str:
    """A list for `--set`, written so that it cannot be taken for a decimal comma or for one network's layers."""
    items = list(items)
    if all(item.isdecimal() for item in items):
        items = sorted(dict.fromkeys(items), key=int)
    separator = ", " if len(items) == 2 and items[0] == "0" and items[1].isdecimal() else ","
    return separator.join(items)


def pluralize(n: int, thing: str) -> str:
    return f"{n} {thing}" if n == 1 else f"{n} {thing}s"


def abridge(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def arguments(options: Mapping[str, Any]) -> list[str]:
    """The arguments of `study.launch`, from its `sweep`, its `settings` by key, and its other options by name."""
    words = [str(options["sweep"])] if options.get("sweep") else []
    for name, value in options.items():
        if name == "settings":
            words += [word for key, text in value.items() for word in ("--set", f"{key}={text}")]
        elif name != "sweep" and value is not None and value is not False:
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [f"--{name.replace('_', '-')}", *([] if item is True else [str(item)])]
    return words


def command(options: Mapping[str, Any], settings: Mapping[str, str] | None = None, **changes: Any) -> str:
    """The command line of a launch with these `options`, after applying `settings` and `changes` to them."""
    changed = {**options, "settings": {**options.get("settings", {}), **(settings or {})}, **changes}
    return shlex.join(["python", "-m", "study.launch", *arguments(changed)])
