"""The hardware and software that a launch runs on."""

import json
import platform
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path

import joblib
import torch

import trainables
from trainables.hardware import training_precision


@dataclass(frozen=True)
class Machine:
    workers: int
    gpus: int
    description: str


def this_machine(trials: int) -> Machine:
    """A worker per GPU, or else per core that this process may use, but no more than there are trials."""
    cores, gpus = joblib.cpu_count(), torch.cuda.device_count()
    workers = max(1, min(gpus or cores, trials))
    if gpus:
        # Asking a GPU for its precision would take memory on it for the whole study.
        return Machine(workers, gpus, f"{gpus} GPU{'s' * (gpus > 1)} on this machine")
    precision = training_precision(torch.device("cpu"))
    return Machine(workers, 0, f"{cores} CPU core{'s' * (cores > 1)} on this machine, {precision}")


def code_version() -> str:
    """A digest of the code that trains and scores."""
    files = sorted(Path(trainables.__file__).parent.rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def commit() -> str:
    """Of this package: a checkout's, or the one that pip installed from."""
    root = Path(trainables.__file__).parents[1]
    with suppress(OSError, KeyError, subprocess.CalledProcessError, PackageNotFoundError):
        if (root / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.strip()
        return json.loads(distribution("robust-study").read_text("direct_url.json") or "{}")["vcs_info"]["commit_id"]
    return "unknown"


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: version(name) for name in ("torch", "ray", "optuna", "mlflow")
    }
