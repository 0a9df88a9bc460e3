"""Attacks on models, cut into slices of images and spread over Ray. A finished slice is kept and never redone."""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from hashlib import sha256
from itertools import chain
from pathlib import Path

from torch import nn

from study.auditing.models import Model
from study.base.console import LINE_SECONDS, say
from study.base.interrupt import Interrupt
from study.execution.workers import Workers
from trainables.attacks.catalogue import Attack
from trainables.attacks.job import Outcome, run_attack
from trainables.data.splits import Split, chunk_size
from trainables.files import write_atomically
from trainables.hardware import best_device, tune_worker
from trainables.threat_model import ThreatModel
from trainables.versions import code_version


@dataclass(frozen=True)
class Job:
    model: Model
    name: str
    attack: Attack
    threat: ThreatModel
    surrogate: Model | None = None
    """A model to make the attack on instead."""


class Attacker:
    def __init__(self, jobs: Iterable[Job], images: Split, folder: Path) -> None:
        """The attacks use the first task's labels. A result is kept in `folder` under a digest of what decides it."""
        self.images, self.folder = images, folder
        slice_digest = cache(lambda first, end: images[first:end].fingerprint())
        self.slices: dict[Path, tuple[Job, slice]] = {}
        self.files: list[list[Path]] = []
        for job in jobs:
            self.files.append([])
            size = min(job.attack.slice, chunk_size(images.images.shape[1:]))
            for first in range(0, len(images), size):
                rows = slice(first, first + size)
                key = repr((code_version(), job, slice_digest(rows.start, rows.stop)))
                file = folder / f"{sha256(key.encode()).hexdigest()[:24]}.json"
                self.files[-1].append(file)
                self.slices[file] = job, rows

    @property
    def missing(self) -> list[Path]:
        return [file for file in self.slices if _read(file) is None]

    def outcomes(self) -> list[Outcome]:
        """Return each job's outcome over all the images, in the order of the jobs."""
        return [_joined([outcome for file in files if (outcome := _read(file))]) for files in self.files]

    def run(self, workers: Workers, interrupt: Interrupt, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Attack the missing slices on a running Ray, and return early after an interrupt."""
        import ray

        self.folder.mkdir(parents=True, exist_ok=True)
        task = ray.remote(num_cpus=1, num_gpus=workers.gpus, max_calls=0)(_attack_slice)
        loader = cache(lambda model: model and ray.put(model.load))
        images = cache(lambda first, end: ray.put(self.images[first:end]))
        pending = {}
        # The longest first, so that no worker is left alone with one at the end.
        for file in sorted(self.missing, key=lambda file: self.slices[file][0].name != "autoattack"):
            job, rows = self.slices[file]
            inputs = loader(job.model), loader(job.surrogate), images(rows.start, rows.stop)
            pending[task.remote(job.name, job.attack, job.threat, *inputs)] = file
        meanwhile()
        shown_at = time.monotonic()
        try:
            while pending and not interrupt.signal:
                for done in ray.wait(list(pending), num_returns=len(pending), timeout=0.1)[0]:
                    write_atomically(pending.pop(done), json.dumps(asdict(ray.get(done))).encode())
                if time.monotonic() - shown_at > LINE_SECONDS:
                    shown_at = time.monotonic()
                    say(f"{len(self.slices) - len(pending)}/{len(self.slices)} slices attacked")
        finally:
            for abandoned in pending:
                with suppress(ValueError):
                    ray.cancel(abandoned, force=True)


def _read(file: Path) -> Outcome | None:
    """Return None where a slice is missing or damaged, so that it is attacked again."""
    try:
        return Outcome(**json.loads(file.read_bytes()))
    except OSError, ValueError, TypeError:
        return None


def _attack_slice(
    name: str,
    attack: Attack,
    threat: ThreatModel,
    load: Callable[[], nn.Module],
    load_surrogate: Callable[[], nn.Module] | None,
    images: Split,
) -> Outcome:
    tune_worker()
    images, surrogate = images.to(best_device()), load_surrogate() if load_surrogate else None
    return run_attack(name, attack, load(), images.floats(slice(None)), images.first_labels, threat, surrogate)


def _joined(parts: list[Outcome]) -> Outcome:
    """Turn the outcomes of consecutive slices into one."""
    by_draw = zip(*(part.robust for part in parts), strict=True)
    return Outcome(
        clean=[flag for part in parts for flag in part.clean],
        robust=[list(chain(*slices)) for slices in by_draw],
        distances=[distance for part in parts for distance in part.distances],
        flat=[flag for part in parts for flag in part.flat],
        warnings=list(dict.fromkeys(warning for part in parts for warning in part.warnings)),
        examples=parts[0].examples,
    )
