"""The time of a race's decision as it grows, beside that of Optuna's TPE on as many trials. Scores are made up."""

import math
import random
import tempfile
import time
from pathlib import Path
from statistics import median

import optuna

from search_spaces.catalogue import find_sweep
from study.planning.planner import make_plan
from study.runner import record_launch
from study.scheduling.schedule import Schedule
from study.storage.ledger import Ledger
from trainables.training.messages import Point, Update

SIZES = (100, 500, 2000)
TIMED = 50
"""The decisions before each size, of which the median and the longest are shown."""


def score(params: dict, noise: random.Random) -> float:
    """It is too flat and noisy to settle."""
    return 0.5 - 0.002 * math.log(params["lr"] / 0.01) ** 2 + noise.gauss(0, 0.1)


def race_seconds(sweep: str, folder: Path) -> list[float]:
    plan = make_plan(*find_sweep(sweep), budget=str(SIZES[-1]), confirm_seeds=0)
    ledger, noise, seconds = Ledger(folder), random.Random(0), []
    with ledger.writing():
        schedule = Schedule(plan, ledger)
        record_launch(schedule, "no hardware")
        schedule.search.begin(workers=1, pack=1)
        while True:
            start = time.perf_counter()
            schedule.advance()
            if not schedule.startable:
                return seconds
            seconds.append(time.perf_counter() - start)
            record = schedule.take()
            scores = {"val/robust_accuracy": score(record.slot.configuration.params, noise), "val/clean_accuracy": 0.9}
            ledger.update(Update(trial=record.trial, state="complete", points=[Point(1, 0, scores)]))
            schedule.release(record)


def tpe_seconds() -> list[float]:
    search, noise, seconds = optuna.create_study(direction="maximize"), random.Random(0), []
    for _ in range(SIZES[-1]):
        start = time.perf_counter()
        trial = search.ask()
        for key in ("rho", "sigma2", "lr"):
            trial.suggest_float(key, 0.001, 1, log=True)
        seconds.append(time.perf_counter() - start)
        search.tell(trial, score(trial.params, noise))
    return seconds


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tpe = tpe_seconds()
    for sweep in ("sweep_rho", "sweep_rho_sigma2"):
        with tempfile.TemporaryDirectory() as store:
            seconds = race_seconds(sweep, Path(store) / sweep)
        for size in SIZES:
            ours, theirs = seconds[size - TIMED : size], median(tpe[size - TIMED : size])
            typical = f"{1000 * median(ours):.0f} ms, {median(ours) / theirs:.1f}× TPE's"
            print(f"{sweep} at {size:,} trials: {typical}; at most {1000 * max(ours):.0f} ms")


if __name__ == "__main__":
    main()
