"""`--retrain STUDY`: a study's winner alone, as the flags of an ordinary launch."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from search_spaces.catalogue import find_sweep
from study.analysis.verdict import judge
from study.base.text import format_value, split_key
from study.planning.arms import keys_with
from study.planning.planner import split_typed
from study.storage.ledger import launched_ledger
from study.storage.records import Configuration
from study.storage.results import results_table
from study.storage.store import Store
from trainables.config import Role
from trainables.data.named import data_name
from trainables.errors import BadInput, unknown
from trainables.method import Method

KEPT_FLAGS = ("data", "objective", "at_least")


def retraining_options(study: str, store: Store, typed: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that train the winner again, changed by the `typed` ones."""
    ledger = launched_ledger(store.existing_folder(study))
    verdict, launch = judge(results_table(ledger)), ledger.launches[-1]
    if verdict.best is None:
        raise BadInput(f"the study '{ledger.folder.name}' has no winner to retrain. {verdict.findings[0]}")
    winner = ledger.records[verdict.best["trial"]].slot.configuration

    source = launch.options["sweep"]
    if launch.sweep_file and Path(source).resolve() != Path(launch.sweep_file):
        source = launch.sweep_file
    source = typed.get("sweep") or source
    _, sweep = find_sweep(source)
    scale = typed.get("scale", ledger.definition.scale).strip().lower()
    if scale not in sweep.scales:
        raise unknown("scale", scale, sweep.scales)
    options = {flag: launch.options[flag] for flag in KEPT_FLAGS if launch.options.get(flag)}
    if launch.data_path and "data" in options:
        options["data"] = launch.data_path
    methods = {arm.name: arm.method for arm in sweep.arms}
    if winner.alias not in methods:
        raise BadInput(f"{source} no longer has the arm {winner.alias}, which won '{ledger.folder.name}'")
    method = methods[winner.alias]

    is_same_scale, is_same_data = scale == ledger.definition.scale, "data" not in typed
    stale = set() if is_same_scale and is_same_data else set(keys_with([method], Role.SIZE))
    earlier = launch.options["settings"]
    settings = {key: text for key, text in earlier.items() if split_key(key)[0] in ("", winner.alias)}
    settings = {key: text for key, text in settings.items() if key not in stale}
    recipe = sweep.settings_at(scale) | dict(sweep.scales[scale].arms.get(winner.alias, {}))
    chosen = _winning_values(winner, method, recipe if is_same_scale else None, is_same_data)
    # A value for this arm alone also replaces a range of its own, and reaches no other method's namesake.
    shared = {*sweep.axis, *method.keys_with(Role.SCORING)}
    settings = {key: text for key, text in settings.items() if split_key(key)[1] not in chosen}
    settings |= {key if key in shared else f"{winner.alias}.{key}": text for key, text in chosen.items()}
    settings |= {"baselines": "none"} | ({"method": winner.alias} if len(methods) > 1 else {})

    changes = split_typed(typed.get("settings", ()), sweep)
    changed = {split_key(key)[1] for key in changes}
    if "norm" in changed:
        changed.update(method.keys_with(Role.RADIUS))
    settings = {key: text for key, text in settings.items() if split_key(key)[1] not in changed} | changes
    parts = [ledger.folder.name[:50], "winner", *([] if is_same_scale else [scale])]
    parts += [] if is_same_data else [data_name(typed["data"])]
    parts += [f"{key}-{Path(text).stem if key == 'init' else text}" for key, text in changes.items()]
    name = re.sub(r"[^\w.+-]+", "-", "-".join(parts))[:100].strip("-.+")
    size = {} if typed.get("budget") else {"seeds": 1, "trials": 1}
    return {"name": name, **size, **options, **typed, "sweep": source, "scale": scale, "settings": settings}


def _winning_values(
    winner: Configuration, method: type[Method], recipe: Mapping[str, Any] | None, is_same_data: bool
) -> dict[str, str]:
    """Return the values that the study chose and, given its scale's `recipe`, any in which that has since changed."""
    params = method.upgraded(winner.params)
    keys = [split_key(key)[1] for key in winner.varied if key != "method"]
    roles = [Role.SIZE, Role.FILE] if is_same_data else [Role.SIZE, Role.FILE, Role.RADIUS]
    elsewhere = {key for role in roles for key in method.keys_with(role)}
    for key, parameter in method.parameters_by_name().items():
        if recipe is not None and key not in elsewhere and params[key] != recipe.get(key, parameter.default):
            keys.append(key)
    return {key: format_value(params[key], digits=12) for key in keys}
