"""Train a full table of `sweep_rho`, with its learning curves, for `replay.py` and `prune_saving.py`.

It writes `tables/sweep_rho.parquet` and `curves/sweep_rho.parquet` in the folder. On two cores it takes half an hour.
"""

import argparse
from pathlib import Path

import pandas as pd

import study
from study.storage.ledger import Ledger

SETTINGS = {"lr": [0.002, 0.004, 0.008, 0.016, 0.032, 0.064], "sigma2": 0.2, "baselines": "none", "references": "none"}
SCORE = "val/robust_accuracy"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=8)
    flags = parser.parse_args()
    settings, store = SETTINGS | {"epochs": 32, "eval_every": 8}, flags.folder / "store"
    study.run_sweep("sweep_rho", settings, seeds=flags.seeds, no_confirm=True, store=store)

    rows = []
    for record in Ledger(store / "sweep_rho").records:
        params = record.slot.configuration.params
        curve = [point.metrics[SCORE] for point in record.curve if SCORE in point.metrics]
        curve += [0.0] * (params["epochs"] // params["eval_every"] - len(curve))  # after a divergence
        rows.append({"rho": params["rho"], "lr": params["lr"], "seed": record.slot.seed, "curve": curve})
    curves = pd.DataFrame(rows)
    table = curves.assign(scores=curves.curve.str[-1]).groupby(["rho", "lr"]).scores.apply(list).reset_index()
    for name, frame in (("curves", curves), ("tables", table)):
        (flags.folder / name).mkdir(exist_ok=True)
        frame.to_parquet(flags.folder / name / "sweep_rho.parquet")


if __name__ == "__main__":
    main()
