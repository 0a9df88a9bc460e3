"""Scores against the axis, from each arm's best configuration."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from study.analysis.figures.canvas import (
    MOST_VECTOR_POINTS,
    Plot,
    finish,
    is_number,
    log_scale,
    metric_name,
    new_axes,
    out_of_sight,
    symbol,
)
from study.analysis.race import Estimate
from study.analysis.ranking import Standing
from study.analysis.table import About
from study.analysis.theory import predicted_collapse
from study.base.text import format_value, in_order

COLLAPSE = "train/collapse_percent"
MOST_TICKS, MOST_LINES, MOST_NUMBERED_CELLS = 14, 8, 64


def plots(arms: list[Standing], about: About) -> Iterator[Plot]:
    objective = about.objective
    beside = next(metric for metric in objective.stated if metric != objective.metric)
    second = COLLAPSE if objective.is_elbo else f"val/{beside}"
    metrics = dict.fromkeys([objective.key("val"), second, *(f"val/{name}" for name in objective.floors)])
    on_axis = sorted((arm for arm in arms if not arm.baseline), key=lambda arm: arm.place(about.axis))
    baselines = [arm for arm in arms if arm.baseline]
    varied = [key for key in about.axis if len({arm.at(key) for arm in on_axis}) > 1] or about.axis[:1]
    # A grid has one line for each value of its further keys. Sampled values are shown against each key in turn.
    for key in varied if about.sampled else varied[:1]:
        for metric in metrics:
            yield _against(key, [] if about.sampled else varied[1:], metric, on_axis, baselines, about)
    if len(varied) == 2:
        yield _heat_map(varied, [arm for arm in on_axis if arm.eligible], about)


def _against(
    key: str, further: list[str], metric: str, arms: list[Standing], baselines: list[Standing], about: About
) -> Plot:
    axes = new_axes(about, xlabel=symbol(key), ylabel=metric_name(metric, about))
    places = _places(axes, "x", key, arms, about)
    lines = defaultdict(list)
    for arm in (arm for arm in arms if arm.values(metric)):
        lines[
            " ".join(f"{symbol(other)}={format_value(arm.at(other))}" for other in further) or "mean of seeds"
        ].append(arm)
    joined = not about.sampled and about.space[key].numeric and len(lines) <= MOST_LINES
    if len(lines) > MOST_LINES:
        lines = defaultdict(list, {"mean of seeds": [arm for line in lines.values() for arm in line]})
    for number, (label, line) in enumerate(lines.items()):
        xs, color = [places[arm.at(key)] for arm in line], f"C{number}"
        seeds = [(x, y) for x, arm in zip(xs, line, strict=True) for y in arm.values(metric)]
        style: dict[str, Any] = {"color": color, "rasterized": len(seeds) > MOST_VECTOR_POINTS}
        axes.plot(*zip(*seeds, strict=True), ".", alpha=0.4, **style)
        axes.plot(xs, [fmean(arm.values(metric)) for arm in line], "o-" if joined else "o", label=label, **style)
    if about.race and metric == about.objective.key("val"):
        believed = about.race.arm_estimates
        shown = [arm for arm in arms if arm.eligible and arm.arm in believed]
        _draw_estimates(axes, [(places[arm.at(key)], believed[arm.arm]) for arm in shown])
    if broken := [places[arm.at(key)] for arm in arms if arm.complete != arm.rows]:
        axes.plot(broken, [0.02] * len(broken), "kx", transform=axes.get_xaxis_transform(), label="diverged or failed")
    if short := [arm for arm in arms if arm.missed_floors and arm.values(metric)]:
        means = [fmean(arm.values(metric)) for arm in short]
        axes.plot([places[arm.at(key)] for arm in short], means, "o", color="w", mec="0.4", label="misses a floor")
    if (floor := about.objective.floors.get(metric.removeprefix("val/"))) is not None:
        axes.axhline(floor, color="0.4", linestyle="-.", label="floor")
    if metric == COLLAPSE and about.eigenvalues:
        predicted = [predicted_collapse(about.eigenvalues, arm.rows[0]) for arm in arms]
        axes.plot([places[arm.at(key)] for arm in arms], predicted, "k+:" if joined else "k+", label="linear theory")
    far = out_of_sight([*arms, *baselines], metric)
    for number, baseline in enumerate(baselines, start=len(lines)):
        if baseline.arm in far:
            axes.plot([], [], " ", label=far[baseline.arm])
        elif scores := baseline.values(metric):
            axes.axhline(fmean(scores), color=f"C{number}", linestyle="--", label=baseline.arm)
            axes.axhspan(min(scores), max(scores), color=f"C{number}", alpha=0.15, linewidth=0)
    if metric in (pixels := about.references.get("pixels", {})):
        axes.axhline(pixels[metric], color="k", linestyle=":", label="raw pixels")
    if metric == COLLAPSE:
        axes.set_ylim(-3, 103)
    return finish(axes, f"{metric_name(metric, about)} against {key}")


def _draw_estimates(axes: Axes, estimates: list[tuple[Any, Estimate]]) -> None:
    if estimates:
        xs, scores, deviations = zip(*((x, *estimate) for x, estimate in estimates), strict=True)
        label = "when tuned, by the race's estimate, ±2 s.d."
        axes.errorbar(xs, scores, 2 * np.array(deviations), fmt="_", color="0.35", capsize=2, zorder=1, label=label)


def _heat_map(keys: list[str], arms: list[Standing], about: About) -> Plot:
    axes, name = (
        new_axes(about, xlabel=symbol(keys[0]), ylabel=symbol(keys[1])),
        metric_name(about.objective.key("val"), about),
    )
    across, up = (_places(axes, side, key, arms, about) for side, key in zip("xy", keys, strict=True))
    xs, ys = [across[arm.at(keys[0])] for arm in arms], [up[arm.at(keys[1])] for arm in arms]
    scores = [arm.score for arm in arms]
    if about.sampled:
        colors: Any = axes.scatter(xs, ys, c=scores, s=70, rasterized=len(arms) > MOST_VECTOR_POINTS)
    else:
        cells = np.full((len(up), len(across)), np.nan)
        cells[ys, xs] = scores
        colors = axes.imshow(cells, origin="lower", aspect="auto", interpolation="none")
        if len(arms) <= MOST_NUMBERED_CELLS:
            for x, y, score in zip(xs, ys, scores, strict=True):
                ink = "k" if colors.norm(score) > 0.5 else "w"
                axes.text(x, y, about.objective.format(score), color=ink, ha="center", va="center", fontsize="small")
    axes.figure.colorbar(colors, label=name)
    return finish(axes, f"{name} over {keys[0]} and {keys[1]}")


def _places(axes: Axes, side: str, key: str, arms: list[Standing], about: About) -> dict[Any, Any]:
    """Sampled numbers lie where they fall. A grid's values are spaced evenly, which suits 0.9, 0.99, 0.999."""
    values = in_order({arm.at(key) for arm in arms})
    if about.sampled and is_number(values[0]):
        if about.space[key].log:
            log_scale(axes, side, about.space[key].low, about.space[key].high)
        return {value: value for value in values}
    places, ticks = {value: place for place, value in enumerate(values)}, values[:: len(values) // MOST_TICKS + 1]
    labels = list(map(format_value, ticks))
    slanted = {"rotation": 45, "ha": "right"} if side == "x" and len("".join(labels)) > 32 else {}
    getattr(axes, f"set_{side}ticks")([places[value] for value in ticks], labels, **slanted)
    axes.set(**{f"{side}lim": (-0.5, len(places) - 0.5)})
    return places
