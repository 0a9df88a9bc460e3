"""A winner at the end of what was tried, and the launch that goes beyond it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

from study.analysis.definition import Dimension
from study.analysis.ranking import Standing, best_per_arm
from study.analysis.suggestions import Doubt, larger_budget, new_study
from study.analysis.table import About
from study.base.text import command, format_value, in_order

NEAR_THE_EDGE = 0.1
"""A winner within this share of a range's end, on the scale that it is sampled on, is at the edge."""
NEAR_THE_EDGE_OF_A_RACE = 0.13
"""A race's outermost points of a lone nuisance range lie an eighth from its ends."""


def edge_doubts(winner: Standing, ranked: list[Standing], about: About) -> Iterator[Doubt]:
    """Each end is named once. A baseline at one of its nuisances' ends may be under-tuned, which flatters a margin."""
    baselines = [best for best in best_per_arm(ranked) if best.baseline and best.eligible]
    ranges = [key for key, dimension in about.space.items() if key not in about.axis and not dimension.values]
    named = set()
    for best, (key, dimension) in product([winner, *baselines], about.space.items()):
        if not best.varies(key) or not dimension.numeric or dimension.low == dimension.high:
            continue
        if best.baseline and key in about.axis:
            continue
        near = NEAR_THE_EDGE_OF_A_RACE if about.race and ranges == [key] else NEAR_THE_EDGE
        if not (beyond := _beyond(best.at(key), dimension, near)) or (key, beyond[0]) in named:
            continue
        side, value = beyond
        named.add((key, side))
        sentence = f"{key}={format_value(best.at(key))} is at the {side} end of "
        sentence += f"{format_value(dimension.low)} to {format_value(dimension.high)}"
        sentence += f" for {best.arm}, which may be under-tuned." if best.baseline else ", so the best may lie beyond."
        yield Doubt(sentence, _widening(key, side, value, ranked, about))


def _widening(key: str, side: str, value: float, ranked: list[Standing], about: About) -> str:
    """A launch that reaches `value`. An axis grows within its study, and another nuisance needs a new one."""
    dimension = about.space[key]
    room = {"budget": larger_budget(about, about.search_trials // 2), "trials": None} if about.race else {}
    if key in about.axis and dimension.values:
        return command(about.options, {**about.union.get("settings", {}), key: format_value(value)}, **room)
    if dimension.values:
        wider = replace(dimension, values=in_order([*dimension.values, value]))
    else:
        wider = replace(dimension, low=value) if side == "low" else replace(dimension, high=value)
    if key in about.axis and about.race:
        return command(about.options, {key: wider.as_setting()}, **room)
    if key in about.axis:
        tried = sum(not standing.baseline for standing in ranked)
        return command(about.options, {key: wider.as_setting()}, trials=2 * tried)
    changes: dict[str, Any] = {}
    trials = about.union.get("trials") or about.options.get("trials")
    if trials and not about.race:  # Without it, every listed value is tried.
        nuisances = [other for name, other in (about.space | {key: wider}).items() if name not in about.axis]
        changes["trials"] = max(trials, math.prod(len(nuisance.values) or 1 for nuisance in nuisances))
    return new_study(about, f"{key}-{format_value(value)}", {key: wider.as_setting()}, **changes)


def _beyond(value: float, dimension: Dimension, near: float) -> tuple[str, float] | None:
    """The end that `value` is at, and a legal value past it. None inside the range, or at a limit of the method."""
    low, high, values = dimension.low, dimension.high, dimension.values
    # A list counts as logarithmic when its gaps are more even that way.
    log = dimension.log or (bool(values) and low > 0 and _unevenness([*map(math.log, values)]) <= _unevenness(values))
    warp, unwarp = (math.log, math.exp) if log else (float, float)
    share, near = (warp(value) - warp(low)) / (warp(high) - warp(low)), 0 if values else near
    if near < share < 1 - near:
        return None
    side, end, inner = ("low", low, values[1:2] or [high]) if share <= near else ("high", high, values[-2:-1] or [low])
    past = float(format_value(unwarp(2 * warp(end) - warp(inner[0])), digits=3))
    past = min(max(past, dimension.least), dimension.most)
    if isinstance(end, int):
        past = math.floor(past) if side == "low" else math.ceil(past)
    return (side, past) if (past < low if side == "low" else past > high) else None


def _unevenness(values: list[float]) -> float:
    gaps = [after - before for before, after in pairwise(values)]
    return max(gaps) / min(gaps)
