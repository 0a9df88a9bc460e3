"""The leaders' learning curves."""

from collections.abc import Iterator

from matplotlib.ticker import MaxNLocator

from study.analysis.figures.canvas import Plot, finish, metric_name, new_axes
from study.analysis.ranking import Standing
from study.analysis.table import Table

MOST_SEEDS = 10


def plots(leaders: list[Standing], table: Table) -> Iterator[Plot]:
    objective = table.about.objective
    for metric in (objective.key("val"), objective.training_curve, "train/alpha", "train/distance"):
        curves = [[table.curve(row, metric) for row in arm.complete[:MOST_SEEDS]] for arm in leaders]
        if not any(len(curve) > 1 for seeds in curves for curve in seeds):
            continue
        axes = new_axes(table.about, xlabel="epoch", ylabel=metric_name(metric, table.about))
        for number, (arm, seeds) in enumerate(zip(leaders, curves, strict=True)):
            for position, curve in enumerate(filter(None, seeds)):
                label = None if position else arm.arm
                axes.plot(list(curve), list(curve.values()), color=f"C{number}", linewidth=1.2, label=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        yield finish(axes, f"{metric_name(metric, table.about)} by epoch")
