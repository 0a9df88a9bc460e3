"""What all figures share."""

import io
import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.analysis.ranking import Standing
from study.analysis.table import About
from study.base.text import format_value
from trainables.objective import metric_label

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names are the user's
    "svg.fonttype": "none",
    "svg.hashsalt": "study",
    "pdf.fonttype": 42,  # publishers refuse the default
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "font.size": 11,
}
SYMBOLS = {"rho": "ρ", "sigma2": "σ²", "gamma": "γ", "tau": "τ", "beta": "β", "alpha_min": "α_min"}
METRICS = {
    "val/robust_accuracy": "validation robust accuracy",
    "val/clean_accuracy": "validation clean accuracy",
    "val/elbo": "validation ELBO (nats)",
    "train/collapse_percent": "collapsed latents (%)",
    "train/loss": "training loss",
    "train/elbo": "training ELBO (nats)",
    "train/alpha": "α",
    "train/distance": "clean-adversarial distance d",
    "train/floor_share": "share of rows at the floor",
}
UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}, "png": {}}
MOST_VECTOR_POINTS = 1000
FAR = 4
"""A baseline is left off a figure when it lies this many times the axis arms' range away from them."""


def styled() -> AbstractContextManager[None]:
    """From matplotlib's defaults, because a user's own settings may send every name through LaTeX."""
    return matplotlib.style.context(["default", STYLE])


@dataclass(frozen=True)
class Plot:
    description: str
    figure: Figure

    def save(self, kind: str) -> bytes:
        with styled():
            self.figure.savefig(content := io.BytesIO(), format=kind, dpi=150, metadata=UNDATED[kind])
        return content.getvalue()

    @cached_property
    def svg(self) -> bytes:
        return self.save("svg")


def new_axes(about: About, **labels: str) -> Axes:
    return titled_axes(title_of(about), **labels)


def title_of(about: About) -> str:
    return f"{about.data}, {about.scale} scale"


def titled_axes(title: str, **labels: str) -> Axes:
    axes = Figure(figsize=(5.2, 4.0), layout="constrained").subplots()
    axes.set(title=title, **labels)
    return axes


def finish(axes: Axes, description: str) -> Plot:
    figure = axes.get_figure(root=True)
    assert figure
    if labels := axes.get_legend_handles_labels()[1]:
        columns = max(1, min(3, 54 // (max(map(len, labels)) + 5)))
        figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize="small")
        figure.set_figheight(figure.get_figheight() + 0.2 * (math.ceil(len(labels) / columns) - 1))
    return Plot(description, figure)


def log_scale(axes: Axes, side: str, low: float, high: float) -> None:
    """With plain ticks, since mathematical text is off."""
    axes.set(**{f"{side}scale": "log"})
    ticks, axis = np.geomspace(low, high, 3), getattr(axes, f"{side}axis")
    axis.set_ticks(ticks, [format_value(float(tick), digits=2) for tick in ticks])
    axis.minorticks_off()


def out_of_sight(arms: list[Standing], metric: str) -> dict[str, str]:
    """Baselines so far from the axis arms that showing them would flatten those, with a legend entry for each."""
    shown = [value for arm in arms if not arm.baseline for value in arm.values(metric)]
    if len(shown) < 2 or min(shown) == max(shown):
        return {}
    reach = max(FAR * (max(shown) - min(shown)), 0.1)
    means = {arm.arm: fmean(arm.values(metric)) for arm in arms if arm.baseline and arm.values(metric)}
    far = {name: mean for name, mean in means.items() if not min(shown) - reach < mean < max(shown) + reach}
    return {name: f"{name}: {mean:.{3 if abs(mean) < 1 else 1}f}, off the scale" for name, mean in far.items()}


def metric_name(key: str, about: About) -> str:
    split, _, name = key.partition("/")
    label = about.objective.label if name == about.objective.metric else metric_label(name)
    return METRICS.get(key, f"{'validation' if split == 'val' else 'training'} {label}")


def symbol(key: str) -> str:
    return SYMBOLS.get(key, key)


def is_number(value: object) -> bool:
    return value is not None and not isinstance(value, str | bool)
