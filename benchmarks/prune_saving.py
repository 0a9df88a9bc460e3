"""What `--prune` saves, and what it does to regret at equal cost, replayed on recorded learning curves.

Each Parquet file in the folder has a row per trial: its parameters, one of which is `lr`, its `seed`, and `curve`, its
validation scores at evenly spaced steps, higher being better. A `grid` question takes another parameter as the axis
and `lr` as the nuisance, and fixes the rest at a random row. A `range` question tries 32 random configurations.
The unpruned search runs the same trials in the same order, until it has spent what the pruned one did.
Regret is (best − chosen) / (best − median configuration), capped at 1.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import pandas as pd

from study.scheduling.pruning import MedianRule
from trainables.training.rungs import RUNGS

SEEDS = 2
RANGE_SIZE = 32

Order = list[tuple[object, int]]  # each configuration's group and number


def draw_order(kind: str, parameters: pd.DataFrame, generator: np.random.Generator) -> tuple[Order, pd.Index]:
    """Return the configurations to try, and those among which the best is sought."""
    if kind == "range":
        return [(None, number) for number in generator.permutation(len(parameters))[:RANGE_SIZE]], parameters.index
    axis = generator.choice(parameters.columns.drop("lr"))
    fixed = parameters.drop(columns=[axis, "lr"])
    cells = parameters[(fixed == fixed.iloc[generator.integers(len(fixed))]).all(axis=1)]
    rates = generator.permutation(cells.lr.unique())
    return [(cells[axis][number], number) for rate in rates for number in cells.index[cells.lr == rate]], cells.index


def search(order: Order, curves: np.ndarray, prunes: bool, budget: float = math.inf) -> tuple[float, int]:
    """Return the cost in whole trials, and the winner. `curves` is `[configurations, SEEDS, points]`."""
    rule, cost, scores = MedianRule("maximize"), 0.0, {}
    for group, number in order:
        first_seed = curves[number, 0]
        rungs = {rung: first_seed[math.ceil(share * len(first_seed)) - 1] for rung, share in enumerate(RUNGS)}
        fatal = [rung for rung, score in rungs.items() if prunes and rule.condemns(group, rung, score)]
        if fatal:
            cost += RUNGS[fatal[0]]
        elif cost + SEEDS / 2 <= budget:  # The budget is rounded to the nearest configuration.
            cost += SEEDS
            scores[number] = curves[number, :, -1].mean()
            if prunes:
                rule.note(group, rungs)
    return cost, max(scores, key=scores.__getitem__)


def replay(table: pd.DataFrame, kind: str, questions: int) -> str:
    by_configuration = table.groupby([key for key in table if key not in ("seed", "curve")]).curve.apply(np.stack)
    parameters, curves = by_configuration.index.to_frame(index=False), np.stack(by_configuration)
    truth, generator = curves[:, :, -1].mean(axis=1), np.random.default_rng(0)
    saved, regrets = [], []
    for _ in range(questions):
        order, pool = draw_order(kind, parameters, generator)
        seeds = generator.integers(curves.shape[1], size=(len(curves), SEEDS, 1))
        drawn = np.take_along_axis(curves, seeds, axis=1)
        cost, pruned = search(order, drawn, prunes=True)
        winners = [pruned, search(order, drawn, False, budget=cost)[1], search(order, drawn, False)[1]]
        best = truth[pool].max()
        regrets.append(np.minimum((best - truth[winners]) / max(best - np.median(truth[pool]), 1e-12), 1))
        saved.append(1 - cost / (SEEDS * len(order)))
    pruned, equal_cost, whole = np.transpose(regrets)
    error = (pruned - equal_cost).std(ddof=1) / math.sqrt(questions)
    return (
        f"saves {np.mean(saved):.0%} of the steps; regret {pruned.mean():.3f}, against {equal_cost.mean():.3f} "
        f"at equal cost (the difference is ± {error:.3f}) and {whole.mean():.3f} with every step"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--curves", type=Path, required=True, metavar="FOLDER", help="a folder of Parquet tables")
    parser.add_argument("--questions", type=int, default=500, metavar="N")
    flags = parser.parse_args()
    if not (paths := sorted(flags.curves.glob("*.parquet"))):
        parser.error(f"{flags.curves} holds no .parquet file")
    for path in paths:
        for kind in ("grid", "range"):
            print(f"{path.stem}, {kind}: {replay(pd.read_parquet(path), kind, flags.questions)}")


if __name__ == "__main__":
    main()
