"""What `--prune` saves and costs in a TPE search of 64 configurations over ρ and σ²."""

import tempfile
import time

import study


def main() -> None:
    settings = {"baselines": "none", "epochs": 12}
    for prune in (False, True):
        with tempfile.TemporaryDirectory() as store:
            start = time.perf_counter()
            done = study.run_sweep("sweep_rho_sigma2", settings, trials=64, audit_size=0, prune=prune, store=store)
            seconds, search = time.perf_counter() - start, done.table[done.table.stage == "search"]
        scores = ", ".join(f"{key} {value:.3f}" for key, value in done.verdict.scores.items() if "robust" in key)
        cost = f"{search.seconds.sum():.0f} s of training steps, {seconds:.0f} s in all"
        print(f"{(search.state == 'pruned').sum()} pruned: {cost}; the winner has {scores}")


if __name__ == "__main__":
    main()
