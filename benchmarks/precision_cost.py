"""Whether training in bf16 costs accuracy: paired over seeds, on the validation split, at `quick` size."""

from statistics import fmean

import trainables.methods  # noqa: F401  (registers the built-in methods)
from search_spaces import recipes
from study.analysis.intervals import paired
from trainables.data.named import load_data
from trainables.hardware import best_device, tune_worker
from trainables.messages import Assignment
from trainables.method import METHODS
from trainables.trial import Trial

SEEDS = range(8)
CASES = {"avae": recipes.AVAE_QUICK | {"rho": 0.99, "lr": 4e-3}, "advcl": recipes.ADVCL_QUICK | {"lr": 0.02}}


def main() -> None:
    tune_worker()
    data = load_data("digits", recipes.QUICK_SIZES).to(best_device())
    for method, params in CASES.items():
        scores = {"bf16": {}, "fp32": {}}
        for precision, seed in ((precision, seed) for precision in scores for seed in SEEDS):
            trial = Trial(Assignment(trial=0, method=method, params=params, seed=seed), METHODS, data)
            trial.precision = precision
            scores[precision][seed] = trial.advance().points[-1].metrics
        for metric in ("val/clean_accuracy", "val/robust_accuracy"):
            low, full = ({seed: found[metric] for seed, found in by_seed.items()} for by_seed in scores.values())
            gap = paired(low, full, len(data.val))
            interval = "{:+.3f} to {:+.3f}".format(*gap.interval())
            print(f"{method} {metric}: fp32 {fmean(full.values()):.3f}, bf16 {gap.mean:+.3f} ({interval})", flush=True)


if __name__ == "__main__":
    main()
