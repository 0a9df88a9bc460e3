"""Whether training in bf16 costs accuracy: paired over seeds, on the validation split, at `quick` size."""

import argparse
import math
from itertools import product
from statistics import fmean

from joblib import Parallel, delayed

from search_spaces import recipes
from study.analysis.intervals import paired
from trainables.data.named import load_data
from trainables.hardware import best_device, tune_worker
from trainables.methods import AVAE, AdvCL
from trainables.training.messages import Assignment
from trainables.training.trial import Trial

METRICS = ("val/clean_accuracy", "val/robust_accuracy")
EAGER, COMPILED = ("bf16", math.inf), ("bf16", 0)
REFERENCE = ("fp32", math.inf)
# A seed moves the AVAE's robust accuracy by over a point whatever the precision, so it takes many.
CASES = {
    "avae": (recipes.AVAE_QUICK | {"rho": 0.99, "lr": 4e-3}, 64, {"bf16": EAGER, "bf16 compiled": COMPILED}),
    "advcl": (recipes.ADVCL_QUICK | {"lr": 0.02}, 8, {"bf16": EAGER}),
}


def trained(method: str, seed: int, precision: str, compile_from: float) -> dict[str, float]:
    tune_worker()
    assignment = Assignment(trial=0, method=method, params=CASES[method][0], seed=seed, compile_from=compile_from)
    trial = Trial(
        assignment, {"avae": AVAE, "advcl": AdvCL}, load_data("digits", recipes.QUICK_SIZES).to(best_device())
    )
    trial.precision = precision
    update = trial.advance()
    assert update.state == "complete" and not update.notice, update.error or update.notice
    return update.points[-1].metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    first = parser.parse_args().first_seed
    for method, (_, seeds, ways) in CASES.items():
        reference, *others = (
            Parallel(-1)(delayed(trained)(method, seed, *way) for seed in range(first, first + seeds))
            for way in (REFERENCE, *ways.values())
        )
        for (name, runs), metric in product(zip(ways, others, strict=True), METRICS):
            low, full = (dict(enumerate(found[metric] for found in side)) for side in (runs, reference))
            gap = paired(low, full, recipes.QUICK_SIZES["val_size"])
            interval = "{:+.4f} to {:+.4f}".format(*gap.interval())
            print(
                f"{method} {metric}: fp32 {fmean(full.values()):.3f}, {name} {gap.mean:+.4f} ({interval})", flush=True
            )


if __name__ == "__main__":
    main()
