"""The launcher against stock Ray Tune + Optuna + MLflow on the same 16-trial sweep, start-up included.

    make bench

Both sides train the same networks for the same steps and score with the same probe budget and attack length.
Ours runs with nothing cached, then with the compiled steps that this left, then with none.
Each round runs all the commands back to back, so a ratio compares times from the same minutes on one machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq

from study.execution.workers import Workers
from trainables.data.source import data_folder

TRIALS = 16
SETTINGS = (
    "baselines=none rho=0:0.999 lr=1e-3 sigma2=0.1 decoder_noise=false epochs=10 batch_size=64 latent=32 "
    "encoder=256x256 decoder=256 batch_norm=true decoder_batch_norm=false train_size=4000 val_size=500 eps=0.1 "
    "attack_steps=20 lr_schedule=constant attack=pgd probe_penalty=0.0001 references=none"
)


def timed(command: list[str]) -> tuple[float, dict]:
    """Wall seconds from start to exit, and the JSON on the last line of output."""
    start = time.perf_counter()
    finished = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if finished.returncode:
        sys.exit(finished.stderr)
    return seconds, json.loads(finished.stdout.splitlines()[-1])


def ours(*flags: str) -> tuple[float, list[float]]:
    with tempfile.TemporaryDirectory() as store:
        command = f"-m study.launch sweep_rho --scale quick --data mnist --no-confirm --trials {TRIALS} --seeds 1"
        settings = [f"--set={setting}" for setting in SETTINGS.split()]
        seconds, answer = timed([*command.split(), *settings, *flags, "--json", "--store", store])
        rows = pq.read_table(answer["results"]).to_pylist()
    return seconds, [row["val/clean_accuracy"] for row in rows if row["state"] == "complete" and row["mlflow_run_id"]]


def stock(*flags: str) -> tuple[float, list[float]]:
    seconds, answer = timed([str(Path(__file__).with_name("stock_sweep.py")), "--data", str(data_folder()), *flags])
    return seconds, [clean for _, clean, _ in answer["rows"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print(Workers([], gpu_share=1, gpus=None).describe())
    launches = {"ours, first": ours, "ours": ours, "ours, eager": lambda: ours("--compile=never")}
    contenders = launches | {"stock": stock, "tuned": lambda: stock("--tuned")}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    os.environ["STUDY_DATA"] = str(data_folder())
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["XDG_CACHE_HOME"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
            for name, contender in contenders.items():
                seconds, accuracies = contender()
                if len(accuracies) != TRIALS:
                    sys.exit(f"{name} finished {len(accuracies)} of {TRIALS} trials")
                times[name].append(seconds)
                print(f"{name:<12} {seconds:6.1f} s   median clean accuracy {median(accuracies):.3f}", flush=True)
    for mine, theirs in product(launches, ("stock", "tuned")):
        ratios = [slow / fast for slow, fast in zip(times[theirs], times[mine], strict=True)]
        print(f"{mine}: {median(ratios):.2f}x {theirs} (rounds: {', '.join(f'{ratio:.2f}' for ratio in ratios)})")


if __name__ == "__main__":
    main()
