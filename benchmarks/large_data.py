"""The private memory of each process, while a study trains on 100,000 made-up images of 224 pixels (15 GB decoded)."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

SETTINGS = "image_size=224 val_size=200 test_size=200 epochs=1 batch_size=64 network=conv encoder=2x2x2 attack_steps=1"
SWEEP = """
from search_spaces import Sweep
from trainables.methods import Supervised

sweep = Sweep(question="How much memory?", method=Supervised, axis={"lr": [0.003, 0.01]})
"""


def write_images(folder: Path, count: int) -> None:
    """Small files, which the study enlarges. One class is darker."""
    random = np.random.default_rng(0)
    for number in range(count):
        pixels = random.integers(128 + 128 * (number % 2), size=(8, 8, 3), dtype=np.uint8)
        (file := folder / f"{number % 2}/{number}.bmp").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(file)


def peak_private_bytes(launch: subprocess.Popen) -> dict[str, int]:
    """Private memory is what no file backs: the mapped images are the kernel's to drop."""
    peaks = defaultdict(int)
    while launch.poll() is None:
        with suppress(psutil.Error):
            launcher = psutil.Process(launch.pid)
            for process in (launcher, *launcher.children(recursive=True)):
                memory = process.memory_info()
                name = "launcher" if process == launcher else process.name()
                peaks[name] = max(peaks[name], memory.rss - memory.shared)
        time.sleep(0.5)
    return peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    images = parser.parse_args().images
    with tempfile.TemporaryDirectory() as folder:
        write_images(Path(folder, "images"), images * 5 // 4 + 1000)  # A fifth is set aside for the test split.
        Path(folder, "large.py").write_text(SWEEP)
        words = ["large.py", "--data", "images", "--seeds", "1", "--no-confirm", "--set", "references=none"]
        words += [f"--set={setting}" for setting in (*SETTINGS.split(), f"train_size={images}")]
        began, environment = time.perf_counter(), os.environ | {"STUDY_DATA": f"{folder}/cache"}
        launch = subprocess.Popen([sys.executable, "-m", "study.launch", *words], cwd=folder, env=environment)
        peaks = peak_private_bytes(launch)
        decoded = sum(file.stat().st_size for file in Path(folder, "cache").iterdir() if file.is_file())
    print(f"exit status {launch.returncode} after {time.perf_counter() - began:.0f} s; {decoded / 1e9:.1f} GB decoded")
    for name in sorted(peaks, key=peaks.get, reverse=True):
        print(f"{name:<32}{peaks[name] / 2**20:6.0f} MiB")


if __name__ == "__main__":
    main()
