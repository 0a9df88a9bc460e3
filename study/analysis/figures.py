"""Validation accuracy against the axis."""

import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.analysis.ranking import Standing
from study.analysis.table import About

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names are the user's
    "svg.fonttype": "none",
    "svg.hashsalt": "study",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 11,
}
SYMBOLS = {"rho": "ρ", "sigma2": "σ²"}
MOST_TICKS = 14


def axis_curves(arms: list[Standing], about: About) -> list[bytes]:
    """SVG figures of robust and clean accuracy, from each arm's best configuration."""
    # A grid's cells are spaced evenly, which suits 0.9, 0.99, 0.999. Sampled values lie where they fall.
    axes_keys = [[key] for key in about.axis] if about.sampled else [about.axis]
    with matplotlib.rc_context(STYLE):
        return [
            _figure(arms, about, keys, name) for keys in axes_keys for name in ("robust_accuracy", "clean_accuracy")
        ]


def _figure(arms: list[Standing], about: About, keys: list[str], accuracy: str) -> bytes:
    figure = Figure(figsize=(5.2, 3.8), layout="constrained")
    axes, metric = figure.subplots(), f"val/{accuracy}"
    on_axis = sorted((arm for arm in arms if not arm.baseline), key=lambda arm: [arm.rows[0][key] for key in keys])
    places = [arm.rows[0][keys[0]] for arm in on_axis] if about.sampled else _even_places(axes, on_axis)

    seeds = [(x, y) for x, arm in zip(places, on_axis, strict=True) for y in arm.by_seed(metric).values()]
    axes.plot(*zip(*seeds, strict=True), ".", color="C0", alpha=0.4, label="one seed")
    axes.plot(places, [arm.mean(metric) for arm in on_axis], "o" if about.sampled else "o-", color="C0", label="mean")
    if broken := [x for x, arm in zip(places, on_axis, strict=True) if len(arm.complete) < len(arm.rows)]:
        axes.plot(broken, [0] * len(broken), "x", color="black", label="diverged or failed")
    for number, baseline in enumerate((arm for arm in arms if arm.baseline), start=1):
        scores = baseline.by_seed(metric).values()
        axes.axhline(baseline.mean(metric), color=f"C{number}", linestyle="--", label=baseline.arm)
        axes.axhspan(min(scores), max(scores), color=f"C{number}", alpha=0.15, linewidth=0)

    axes.set_xlabel(", ".join(SYMBOLS.get(key, key) for key in keys))
    axes.set_ylabel(f"validation {accuracy.replace('_', ' ')}")
    axes.set_title(f"{about.data}, {about.scale} scale", loc="left", fontsize="medium")
    axes.legend(frameon=False, fontsize="small")
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _even_places(axes: Axes, arms: list[Standing]) -> list[int]:
    places = list(range(len(arms)))
    labels = [", ".join(part.partition("=")[2] for part in arm.arm.split(" ")) for arm in arms]
    every = len(arms) // MOST_TICKS + 1
    crowded = sum(map(len, labels[::every])) > 40
    axes.set_xticks(places[::every], labels[::every], rotation=60 if crowded else 0)
    return places
