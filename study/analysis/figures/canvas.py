"""What all figures share."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.analysis.table import About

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


@dataclass(frozen=True)
class Plot:
    description: str
    figure: Figure

    def save(self, kind: str) -> bytes:
        with matplotlib.rc_context(STYLE):
            self.figure.savefig(content := io.BytesIO(), format=kind, dpi=150, metadata=UNDATED[kind])
        return content.getvalue()

    @cached_property
    def svg(self) -> bytes:
        return self.save("svg")


def new_axes(about: About, **labels: str) -> Axes:
    axes = Figure(figsize=(5.2, 4.0), layout="constrained").subplots()
    axes.set(title=f"{about.data}, {about.scale} scale", **labels)
    return axes


def finish(axes: Axes, description: str) -> Plot:
    figure = axes.get_figure(root=True)
    assert figure
    if labels := axes.get_legend_handles_labels()[1]:
        columns = max(1, min(3, 54 // (max(map(len, labels)) + 5)))
        figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize="small")
    return Plot(description, figure)


def symbol(key: str) -> str:
    return SYMBOLS.get(key, key)


def is_number(value: object) -> bool:
    return not isinstance(value, str | bool)
