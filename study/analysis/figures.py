"""Scores against the axis."""

import io
from collections import defaultdict
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.analysis.ranking import Standing
from study.analysis.table import About
from study.analysis.theory import predicted_collapse

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names are the user's
    "svg.fonttype": "none",
    "svg.hashsalt": "study",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 11,
}
SYMBOLS = {"rho": "ρ", "sigma2": "σ²", "gamma": "γ", "tau": "τ", "beta": "β", "alpha_min": "α_min"}
ACCURACY_PANELS = {
    "val/robust_accuracy": "validation robust accuracy",
    "val/clean_accuracy": "validation clean accuracy",
}
COLLAPSE = "train/collapse_percent"
ELBO_PANELS = {"val/elbo": "validation ELBO (nats)", COLLAPSE: "collapsed latents (%)"}
MOST_TICKS = 14


def axis_curves(arms: list[Standing], about: About) -> list[tuple[str, bytes]]:
    """Each figure's description and SVG, from each arm's best configuration."""
    panels = ELBO_PANELS if about.objective == "elbo" else ACCURACY_PANELS
    # A grid has one line for each value of its further keys. Sampled values are shown against each key in turn.
    keys = about.axis if about.sampled else about.axis[:1]
    with matplotlib.rc_context(STYLE):
        figures = [
            (f"{name} against {key}", _figure(arms, about, key, metric, name))
            for key in keys
            for metric, name in panels.items()
        ]
        if about.objective != "elbo":
            figures.append(("robust against clean accuracy", _trade_off(arms, about)))
    return figures


def _figure(arms: list[Standing], about: About, key: str, metric: str, name: str) -> bytes:
    figure = Figure(figsize=(5.2, 4.0), layout="constrained")
    axes = figure.subplots()
    on_axis = sorted((arm for arm in arms if not arm.baseline), key=lambda arm: [arm.at(k) for k in (key, *about.axis)])
    values = [arm.at(key) for arm in on_axis]
    places = _places(axes, values, about.sampled)
    joined = not about.sampled and not isinstance(values[0], str | bool)

    lines = defaultdict(list)
    for arm in (arm for arm in on_axis if arm.values(metric)):
        others = [f"{other}={_spell(arm.at(other))}" for other in about.axis[1:] if not about.sampled]
        lines[" ".join(others) or "mean of seeds"].append(arm)
    for number, (label, line) in enumerate(lines.items()):
        xs = [places[arm.at(key)] for arm in line]
        seeds = [(x, y) for x, arm in zip(xs, line, strict=True) for y in arm.values(metric)]
        axes.plot(*zip(*seeds, strict=True), ".", color=f"C{number}", alpha=0.4)
        axes.plot(
            xs, [fmean(arm.values(metric)) for arm in line], "o-" if joined else "o", color=f"C{number}", label=label
        )
    if broken := [places[arm.at(key)] for arm in on_axis if arm.complete != arm.rows]:
        at_the_foot = axes.get_xaxis_transform()
        axes.plot(broken, [0.02] * len(broken), "kx", transform=at_the_foot, label="diverged or failed")
    if metric == COLLAPSE and about.eigenvalues:
        predicted = [predicted_collapse(about.eigenvalues, arm.rows[0]) for arm in on_axis]
        axes.plot([places[value] for value in values], predicted, "k+:" if joined else "k+", label="linear theory")
    for number, baseline in enumerate((arm for arm in arms if arm.baseline), start=len(lines)):
        if scores := baseline.values(metric):
            axes.axhline(fmean(scores), color=f"C{number}", linestyle="--", label=baseline.arm)
            axes.axhspan(min(scores), max(scores), color=f"C{number}", alpha=0.15, linewidth=0)

    axes.set(xlabel=SYMBOLS.get(key, key), ylabel=name)
    if metric == COLLAPSE:
        axes.set_ylim(-3, 103)
    return _finish(figure, about)


def _trade_off(arms: list[Standing], about: About) -> bytes:
    figure = Figure(figsize=(5.2, 4.0), layout="constrained")
    axes = figure.subplots()
    at = {arm.arm: (arm.mean("val/clean_accuracy"), arm.mean("val/robust_accuracy")) for arm in arms if arm.eligible}
    on_axis = [arm for arm in arms if arm.eligible and not arm.baseline]
    on_axis.sort(key=lambda arm: [arm.at(key) for key in about.axis])
    joined = len(about.axis) == 1 and not about.sampled and not isinstance(on_axis[0].at(about.axis[0]), str | bool)
    name = ", ".join(SYMBOLS.get(key, key) for key in about.axis)
    axes.plot(*zip(*(at[arm.arm] for arm in on_axis), strict=True), "o-" if joined else "o", linewidth=1, label=name)
    front = [p for p in at.values() if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in at.values())]
    axes.plot(*zip(*front, strict=True), "ko", markersize=12, fillstyle="none", label="Pareto front")
    for arm in on_axis:
        if not about.sampled and (joined or at[arm.arm] in front):
            values = ", ".join(_spell(arm.at(key)) for key in about.axis)
            axes.annotate(values, at[arm.arm], xytext=(8, 4), textcoords="offset points", fontsize="small")
    for number, arm in enumerate((arm for arm in arms if arm.baseline and arm.eligible), start=1):
        axes.plot(*at[arm.arm], "s", color=f"C{number}", label=arm.arm)
    axes.margins(0.12)
    axes.locator_params(nbins=6)
    axes.set(xlabel="validation clean accuracy", ylabel="validation robust accuracy")
    return _finish(figure, about)


def _finish(figure: Figure, about: About) -> bytes:
    figure.axes[0].set_title(f"{about.data}, {about.scale} scale", loc="left", fontsize="medium")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _places(axes: Axes, values: list[Any], sampled: bool) -> dict[Any, float]:
    """Sampled numbers lie where they fall. A grid's values are spaced evenly, which suits 0.9, 0.99, 0.999."""
    if sampled and not isinstance(values[0], str | bool):
        return {value: value for value in values}
    places: dict[Any, float] = {value: place for place, value in enumerate(dict.fromkeys(values))}
    ticks = list(places)[:: len(places) // MOST_TICKS + 1]
    labels = [_spell(value) for value in ticks]
    axes.set_xticks([places[value] for value in ticks], labels, rotation=60 if len("".join(labels)) > 40 else 0)
    axes.set_xlim(-0.4, len(places) - 0.6)
    return places


def _spell(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
