"""How the search went: the nuisance parameters, what mattered, and whether more trials would have helped."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from study.analysis.figures.canvas import (
    MOST_VECTOR_POINTS,
    Plot,
    finish,
    log_scale,
    metric_name,
    new_axes,
    out_of_sight,
    symbol,
)
from study.analysis.ranking import Standing
from study.analysis.table import About
from study.base.text import format_value

MOST_SCATTERS = 6


def plots(ranked: list[Standing], about: About, importances: dict[str, float]) -> Iterator[Plot]:
    for key in [key for key in about.space if key not in about.axis][:MOST_SCATTERS]:
        having = [standing for standing in ranked if standing.varies(key)]
        if len({standing.at(key) for standing in having}) > 1:
            yield _scatter(key, having, about)
    if importances:
        axes = new_axes(about, xlabel="importance for the best scores (Optuna's PED-ANOVA)")
        axes.barh(list(map(symbol, importances))[::-1], list(importances.values())[::-1])
        yield finish(axes, "parameter importances")
    if len(scored := [standing for standing in ranked if standing.eligible and not standing.baseline]) > 2:
        yield _budget(sorted(scored, key=lambda standing: standing.rows[0]["trial"]), about)


def best_of(scores: list[float], budgets: np.ndarray, share: float) -> np.ndarray:
    """The quantile `share` of the best of that many draws, with replacement, from `scores`."""
    return np.quantile(scores, share ** (1 / budgets), method="inverted_cdf")


def _scatter(key: str, standings: list[Standing], about: About) -> Plot:
    name = metric_name(about.objective.key("val"), about)
    axes = new_axes(about, xlabel=symbol(key), ylabel=name)
    far = out_of_sight(standings, about.objective.key("val"))
    standings = sorted(
        (standing for standing in standings if standing.arm not in far), key=lambda standing: standing.place([key])
    )

    def places(group: list[Standing]) -> list:
        return [standing.at(key) if about.space[key].numeric else format_value(standing.at(key)) for standing in group]

    for label, mark, baseline in (("on the axis", "o", False), ("baselines", "s", True)):
        if group := [standing for standing in standings if standing.eligible and standing.baseline == baseline]:
            dense = len(group) > MOST_VECTOR_POINTS
            axes.plot(places(group), [s.score for s in group], mark, alpha=0.6, label=label, rasterized=dense)
    if broken := places([standing for standing in standings if standing.complete != standing.rows]):
        axes.plot(broken, [0.02] * len(broken), "kx", transform=axes.get_xaxis_transform(), label="diverged or failed")
    if about.space[key].log:
        log_scale(axes, "x", about.space[key].low, about.space[key].high)
    return finish(axes, f"{name} against the nuisance {key}")


def _budget(in_order: list[Standing], about: About) -> Plot:
    axes = new_axes(
        about, xlabel="configurations tried", ylabel=f"best {metric_name(about.objective.key('val'), about)}"
    )
    sign = about.objective.merit(1)
    scores = [sign * standing.score for standing in in_order]
    budgets = np.unique(np.geomspace(1, len(scores), 200).round().astype(int))
    low, middle, high = (sign * best_of(scores, budgets, share) for share in (0.25, 0.5, 0.75))
    axes.plot(budgets, middle, label="in random order: median and quartiles")
    axes.fill_between(budgets, low, high, alpha=0.2, linewidth=0)
    axes.step(budgets, sign * np.maximum.accumulate(scores)[budgets - 1], where="post", label="as run")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return finish(axes, "best score against budget")
