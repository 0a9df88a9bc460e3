"""Each finalist's clean and robust accuracy along its probe's path of penalties, beside the references."""

from collections.abc import Iterator

from study.analysis.figures.canvas import Plot, finish, new_axes
from study.analysis.frontier import Frontier
from study.analysis.ranking import Standing
from study.analysis.table import About
from study.analysis.yardsticks import references_on

SHOWN_BELOW = 0.2
"""A strong penalty can take a probe down to chance, so the figure ends this far left of the chosen probes."""


def plots(finalists: list[Standing], split: str, about: About) -> Iterator[Plot]:
    if not about.objective.attacked:
        return
    frontiers = {finalist.arm: Frontier.of(finalist.complete, split) for finalist in finalists if finalist.complete}
    if not any(len(frontier.path) > 1 for frontier in frontiers.values()):
        return
    name = "test" if split == "test" else "validation"
    axes = new_axes(about, xlabel=f"{name} clean accuracy", ylabel=f"{name} robust accuracy")
    lines = [(arm, frontier, f"C{number}", ".-") for number, (arm, frontier) in enumerate(frontiers.items())]
    if references := references_on(split, about):
        lines.append(("raw pixels", Frontier.of([about.references["pixels"]], split), "k", ".--"))
        axes.axhline(references["commonest"]["robust_accuracy"], color="0.5", linestyle=":", label="commonest class")
    for label, frontier, color, style in lines:
        cleans, robusts = [point.clean for point in frontier.path], [point.robust for point in frontier.path]
        axes.plot(cleans, robusts, style, color=color, label=label)
        axes.plot(*frontier.chosen, "o", color=color, markersize=10, fillstyle="none")
    axes.plot([], [], "ko", markersize=10, fillstyle="none", label="chosen on validation")
    lowest = min(frontier.chosen.clean for _, frontier, _, _ in lines)
    highest = max(point.clean for _, frontier, _, _ in lines for point in (frontier.chosen, *frontier.path))
    axes.set_xlim(max(axes.get_xlim()[0], lowest - SHOWN_BELOW), highest + 0.02)
    yield finish(axes, "the frontier along the probe penalty")
