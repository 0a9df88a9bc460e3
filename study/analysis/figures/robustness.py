"""The clean/robust trade-off, and what the audit saw."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from study.analysis.audits import Audit
from study.analysis.figures.canvas import (
    METRICS,
    MOST_VECTOR_POINTS,
    Plot,
    finish,
    is_number,
    new_axes,
    out_of_sight,
    symbol,
    titled_axes,
)
from study.analysis.ranking import Standing
from study.analysis.table import About
from study.base.text import format_value

MOST_LABELS = 12
Point = tuple[float, float]


def pareto_front(points: list[Point]) -> list[Point]:
    """Return the points that no other matches in both coordinates and beats in one."""
    front: list[Point] = []
    for point in sorted(points, reverse=True):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    return front


def trade_off(arms: list[Standing], about: About) -> Iterator[Plot]:
    if not about.objective.attacked:
        return
    clean, robust = "val/clean_accuracy", "val/robust_accuracy"
    axes, arms = new_axes(about, xlabel=METRICS[clean], ylabel=METRICS[robust]), [arm for arm in arms if arm.eligible]
    at, far = {arm.arm: (arm.mean(clean), arm.mean(robust)) for arm in arms}, out_of_sight(arms, robust)
    on_axis = sorted((arm for arm in arms if not arm.baseline), key=lambda arm: arm.place(about.axis))
    joined = len(about.axis) == 1 and not about.sampled and is_number(on_axis[0].at(about.axis[0]))
    xs, ys = zip(*(at[arm.arm] for arm in on_axis), strict=True)
    name = ", ".join(map(symbol, about.axis))
    axes.plot(xs, ys, "o-" if joined else "o", linewidth=1, label=name, rasterized=len(xs) > MOST_VECTOR_POINTS)
    front = pareto_front(list(at.values()))
    ringed = [at[arm.arm] for arm in arms if at[arm.arm] in front and arm.arm not in far]
    axes.plot(
        [x for x, _ in ringed], [y for _, y in ringed], "ko", markersize=12, fillstyle="none", label="Pareto front"
    )
    for number, arm in enumerate((arm for arm in arms if arm.baseline), start=1):
        if arm.arm in far:
            axes.plot([], [], " ", label=far[arm.arm])
        else:
            axes.plot(*at[arm.arm], "s", color=f"C{number}", label=arm.arm)
    axes.margins(0.12)
    axes.autoscale_view()
    taken = np.empty((0, 2))
    for arm in sorted(on_axis, key=lambda arm: -about.objective.merit(arm.score))[:MOST_LABELS]:
        x, y = place = axes.transLimits.transform(at[arm.arm])
        if (joined or at[arm.arm] in front) and not (abs(taken - place) < (0.08 if joined else 0.4, 0.05)).all(1).any():
            values = ", ".join(format_value(arm.at(key), digits=3) for key in about.axis)
            side: dict[str, Any] = {"xytext": (-8, 6), "ha": "right"} if x > 0.7 else {"xytext": (8, 6)}
            axes.annotate(values, at[arm.arm], textcoords="offset points", fontsize="small", **side)
            taken = np.vstack([taken, (x, y)])
    axes.locator_params(nbins=6)
    yield finish(axes, "robust against clean accuracy")


def audited(audit: Audit | None, title: str, classes: list[str]) -> Iterator[Plot]:
    if audit is None:
        return
    axes = titled_axes(title, xlabel=f"{audit.threat.symbol} radius", ylabel="test accuracy under PGD")
    for number, (arm, accuracies) in enumerate(audit.curves.items()):
        axes.plot(audit.radii, accuracies, "o-" if number < 10 else "s--", markersize=4, label=arm)
    axes.plot(
        audit.eps,
        audit.worst_case,
        "k*",
        markersize=11,
        label="worst case" if len(audit.curves) == 1 else "winner's worst case",
    )
    axes.set_ylim(-0.03, 1.03)
    yield finish(axes, "accuracy against the radius")
    yield _strip(audit, classes)


def _strip(audit: Audit, classes: list[str]) -> Plot:
    examples, figure = audit.examples, Figure(figsize=(5.2, 2.4), layout="constrained")
    channels, height, width = examples["shape"]
    figure.suptitle(f"clean, and under strong PGD at radius {audit.eps:.3g}", x=0.01, ha="left", fontsize="medium")
    # One image for each row, since separate axes would take ten times as long to draw.
    for axes, kind in zip(figure.subplots(2), ("clean", "attacked"), strict=True):
        pixels = np.frombuffer(b64decode(examples[kind]), np.uint8).reshape(-1, channels, height, width)
        axes.imshow(np.hstack(list(pixels.transpose(0, 2, 3, 1))), cmap="gray", vmin=0, vmax=255, interpolation="none")
        predicted = examples[f"{kind}_predictions"]
        names = [classes[number][:10] for number in predicted]
        axes.set_xticks([width * (n + 0.5) for n in range(len(names))], names, fontsize="small")
        for label, guess, truth in zip(axes.get_xticklabels(), predicted, examples["labels"], strict=True):
            label.set(color="k" if guess == truth else "C3", fontweight="normal" if guess == truth else "bold")
        axes.tick_params(length=0, labelleft=False)
        axes.set_frame_on(False)
    return Plot("clean and attacked images with their predictions", figure)
