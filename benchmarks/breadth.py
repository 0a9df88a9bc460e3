"""Seconds for every attack, loader, contrastive step and command, on a small and a large input.

A survey for finding the worst gap. The other benchmarks hold the ratios to baselines.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from torch.utils.data import TensorDataset

import study
import trainables
from search_spaces import recipes
from trainables.attacks.catalogue import ATTACKS, Limit
from trainables.attacks.job import run_attack
from trainables.data.named import load_data
from trainables.hardware import training_precision, tune_worker
from trainables.method import METHODS
from trainables.threat_model import L2, Linf
from trainables.training.loop import Loop

ALL = {"train_size": 10**6, "val_size": 10**6, "test_size": 10**6}


def show(title: str, *runs: Callable[[], object]) -> None:
    times = []
    for run in runs:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    print(f"{title:<34}" + "".join(f"{seconds:9.3f}" for seconds in times), flush=True)


def command(*words: str, status: int = 0) -> Callable[[], None]:
    def run() -> None:
        finished = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
        assert finished.returncode == status, finished.stderr

    return run


def commands() -> str:
    """Returns a trained checkpoint."""
    print("commands: 4 and 100 trials")
    base = "study.launch sweep_rho --data color-digits --no-confirm --set baselines=none --set epochs=2 --trials 2"
    small = f"{base} --name small --seeds 1 --set rho=0.9,0.99".split()
    large = f"{base} --name large --seeds 25 --set rho=0.9,0.99 --set train_size=200 --set val_size=50".split()
    show("--help, and the list", command("study.launch", "--help"), command("study.launch"))
    show(
        "an unknown sweep, and a bad value",
        command("study.launch", "x", status=2),
        command(*small, "--set=lr=0", status=2),
    )
    show("--dry-run", *(command(*words, "--dry-run") for words in (small, large)))
    show("launch", command(*small), command(*large))
    show("relaunch when finished", command(*small), command(*large))
    show("report", *(command("study.report", name) for name in ("small", "large")))
    show("evaluate, 50 and 500 images", *(command("study.evaluate", "small", f"--images={n}") for n in (50, 500)))
    return study.open_study("small").verdict.best["checkpoint"]


def attacks(checkpoint: str) -> None:
    print("attacks on an AVAE, at eps 0.02, or 0.5 in L2: 10 and 100 images")
    model, test = trainables.load(checkpoint), load_data("color-digits", ALL).test
    for name, attack in ATTACKS.items():
        parts = [(test.floats(slice(n)), test.first_labels[:n]) for n in (10, 100)]
        run_attack(name, attack, model, parts[0][0][:1], parts[0][1][:1], Linf(0.9))  # imports its library
        show(name, *(partial(run_attack, name, attack, model, *part, Linf(0.02)) for part in parts))
        if attack.limit is Limit.BALL:
            show(f"{name}, L2", *(partial(run_attack, name, attack, model, *part, L2(0.5)) for part in parts))


def loaders(folder: Path) -> None:
    print("loaders: first and second load")
    datasets = {}
    for n in (1000, 20_000):
        cells, images = [], np.random.default_rng(0).integers(256, size=(n, 32, 32, 3), dtype=np.uint8)
        np.savez(folder / f"{n}.npz", images=images, labels=np.arange(n) % 10)
        datasets[n] = TensorDataset(torch.from_numpy(images).permute(0, 3, 1, 2), torch.arange(n) % 10)
        for number, pixels in enumerate(images):
            Image.fromarray(pixels).save(content := io.BytesIO(), "jpeg")
            (file := folder / f"folder{n}/{number % 10}/{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.getvalue())
            cells.append({"bytes": content.getvalue(), "path": None})
        pq.write_table(pa.table({"img": cells, "label": np.arange(n) % 10}), folder / f"{n}.parquet")
        rows = "".join(f"{number}.jpg,{number % 10}\n" for number in range(n))
        (folder / f"folder{n}/labels.csv").write_text(f"file,label\n{rows}")
    photo = Image.effect_noise((4000, 3000), 4).convert("RGB")
    for number in range(100):
        (file := folder / f"photos/{number % 2}/{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        photo.paste((2 * number,) * 3, (1500, 1000, 2500, 2000))  # or they would be copies of one
        photo.save(file, quality=85)
    for name in ("digits", "mnist"):
        show(name, *[partial(load_data, name, ALL)] * 2)
    os.environ["STUDY_DATA"] = str(folder / "cache")
    show("photos", *[partial(load_data, str(folder / "photos"), ALL)] * 2)
    for n, dataset in datasets.items():
        for name in (f"folder{n}/labels.csv", f"{n}.parquet", f"{n}.npz"):
            show(name, *[partial(load_data, str(folder / name), ALL)] * 2)
        (folder / f"folder{n}/labels.csv").unlink()
        shutil.rmtree(folder / "cache")  # which has this folder's images by now
        show(f"folder{n}", *[partial(load_data, str(folder / f"folder{n}"), ALL)] * 2)
        show(f"a Dataset of {n}", *[partial(load_data, dataset, ALL)] * 2)


def steps() -> None:
    print("a contrastive step: the quick network at batch 64, and ResNet-18 at batch 16")
    data = load_data("color-digits", ALL)
    for name in ("simclr", "rocl", "advcl", "acl", "dynacl"):
        known, loops = METHODS[name].parameters_by_name(), []
        for params in (recipes.ADVCL_QUICK | {"lr": 0.01}, {"batch_size": 16, "cluster_weight": 0}):
            method = METHODS[name].create({key: params[key] for key in params if key in known}, data.shape, 0)
            loops.append(Loop(method, data, 0, training_precision(torch.device("cpu"))))
            loops[-1].step()
        show(name, *(loop.step for loop in loops))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STUDY_STORE"] = folder
        checkpoint = commands()
        loaders(Path(folder))
        tune_worker()
        attacks(checkpoint)
        steps()


if __name__ == "__main__":
    main()
