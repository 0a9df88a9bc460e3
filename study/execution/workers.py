"""The Ray that a command works on, by default a private one on this machine."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from pathlib import Path

import joblib
import torch

from study.base.text import pluralize
from study.execution.local_ray import import_ray, local_ray
from study.planning.user_code import user_modules
from trainables.errors import BadInput
from trainables.hardware import training_precision
from trainables.method import Method
from trainables.startup import collector_paused


class Workers(ExitStack):
    """The workers of a private Ray on this machine, which starts when it is first needed."""

    keeps_warm = True
    """Whether an idle worker waits for the confirm stage. On a cluster it would keep a node billing."""
    _where = "this machine"
    _knows_its_limits = True

    def __init__(self, methods: Iterable[type[Method]], gpu_share: float, gpus: float | None) -> None:
        """A worker takes `gpus` of a GPU; by default `gpu_share`, or none where there are none."""
        super().__init__()
        self.methods = list(methods)
        self.scratch: Path | None = None
        available = self._gpus()
        if gpus and not available and self._knows_its_limits:
            raise BadInput(f"--gpus {gpus:g} cannot be met: {self._where} has no GPU and can get none; drop the flag")
        if gpus is None:
            gpus = gpu_share if available else 0
        self.gpus = gpus
        self.most = 1

    def _gpus(self) -> int:
        return torch.cuda.device_count()

    def _fitting(self, cores: float, gpus: float) -> int:
        """How many workers fit on these cores and GPUs."""
        if not self.gpus:
            return int(cores)
        return int(min(cores, gpus * math.floor(1 / self.gpus)))

    @cached_property
    def _capacity(self) -> int:
        return self._fitting(joblib.cpu_count(), self._gpus())

    def limit_to(self, jobs: int) -> None:
        """Use no more workers than there are `jobs`, so that no process starts with nothing to do."""
        self.most = max(1, min(self._capacity, jobs))

    @property
    def expected(self) -> int:
        """How many workers a race should keep busy."""
        return self.most

    def request_slots(self, waiting: int) -> int:
        """Ask for workers for the `waiting` jobs that have not started, and return how many can work now."""
        return self.most

    def describe(self) -> str:
        if self.gpus:  # Asking a GPU for its precision would take memory on it for the whole study.
            workers = pluralize(math.floor(1 / self.gpus), "worker")
            return f"{pluralize(self._gpus(), 'GPU')} on this machine, {workers} on each"
        return f"{pluralize(joblib.cpu_count(), 'CPU core')} on this machine, {training_precision(torch.device('cpu'))}"

    def start(self, module: str) -> Path:
        """Returns a scratch folder. Starting Ray is mostly waiting, so `module` is imported meanwhile."""
        if self.scratch is None:
            # Nothing may overlap stopping Ray: a collection in another thread can touch its half-closed core,
            # which ends the process.
            with collector_paused(), ThreadPoolExecutor(1) as background:
                import_ray()
                background.submit(import_module, module)
                self.scratch = self.enter_context(local_ray(self.most, self._gpus() if self.gpus else 0))
            self._send_methods_by_value()
        return self.scratch

    def _send_methods_by_value(self) -> None:
        """Have the user's modules pickled whole, since workers cannot import them."""
        from ray import cloudpickle

        for module in user_modules(self.methods):
            cloudpickle.register_pickle_by_value(module)
