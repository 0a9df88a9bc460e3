"""The launches that a verdict suggests. Each must be accepted, and do what the sentence above it says."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from study.analysis.looks import MAX_SEEDS
from study.analysis.race import Budget
from study.analysis.table import About, Row
from study.base.text import command

MAX_TRIALS = 100_000
FEWEST_SEEDS = 3
RETRAINING = "To train the winner alone for longer, or with --scale or --data in place of --set:"


class Doubt(NamedTuple):
    """A reason to distrust the answer, with the launch that would settle it if there is one."""

    sentence: str
    command: str | None = None


def audit_images(scale: str) -> int:
    return {"smoke": 50, "paper": 1000}.get(scale, 500)


def new_study(about: About, purpose: str, settings: Mapping[str, str] | None = None, **changes: Any) -> str:
    """The same question with these changes, under a name that says what they are."""
    union = dict(about.union)
    settings = {**union.pop("settings", {}), **(settings or {})}
    suffix = re.sub(r"[^\w.+-]+", "-", purpose).strip("-.+")[:40]
    return command(about.options, settings, **{**union, **changes}, name=f"{about.study[:55]}-{suffix}")


def more_seeds(about: About, seeds: int) -> str | None:
    """Return the launch that doubles the seeds, or None where the study could take no more."""
    most = min(MAX_SEEDS, MAX_TRIALS // math.ceil(about.search_trials / seeds))
    wanted = min(most, max(FEWEST_SEEDS, 2 * seeds))
    return command(about.options, seeds=wanted) if wanted > seeds else None


def larger_budget(about: About, more_trials: int) -> Budget | None:
    """Return a race's budget with room for this many more trials, or None where it could take no more."""
    race, budget = about.race, about.budget
    if race is None or budget is None or race.trials >= MAX_TRIALS:
        return None
    trials = min(MAX_TRIALS, race.trials + max(1, more_trials))
    if budget.seconds is None:
        return Budget(trials=trials)
    return Budget(seconds=60 * math.ceil(max(race.seconds, budget.seconds) * trials / race.trials / 60))


def more_confirm_seeds(about: About) -> str | None:
    wanted = min(MAX_SEEDS, max(FEWEST_SEEDS, 2 * about.confirm_seeds))
    return command(about.options, confirm_seeds=wanted, no_confirm=False) if wanted > about.confirm_seeds else None


def with_confirm_stage(about: About, **changes: Any) -> str:
    if about.defaults.get("confirm_seeds") == 0 and not about.options.get("confirm_seeds"):
        changes["confirm_seeds"] = about.confirm_seeds or FEWEST_SEEDS
    return command(about.options, no_confirm=False, **changes)


def with_audit(about: About) -> str:
    size = audit_images(about.scale) if about.defaults.get("audit_size") == 0 else None
    return with_confirm_stage(about, audit_size=size)


def retraining(about: About, best: Row) -> str:
    key, place = about.length_keys[best["alias"]], {flag: about.options.get(flag) for flag in ("store", "cluster")}
    is_pinned = key in about.definition.pins_of(best["alias"])
    longer = {f"{best['alias']}.{key}" if is_pinned else key: str(2 * best[key])}
    return command({"retrain": about.study, **place}, longer)
