"""The nodes of the cluster that this machine is part of, as workers."""

import io
import logging
import math
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from study.base.console import LINE_SECONDS, say
from study.base.ports import listening
from study.base.source import staged_code
from study.base.text import pluralize
from study.execution.local_ray import QUIET, WORKER_ENVIRONMENT
from study.execution.ray_internals import is_a_ray_node
from study.execution.workers import Workers
from trainables.errors import BadInput
from trainables.method import Method

HEADS_NOTE = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir(), "ray/ray_current_cluster")
"""Where `ray start` leaves its cluster's address."""
CLUSTER_FILE = "~/ray_bootstrap_config.yaml"
"""Where `ray up` leaves its file on the head."""
MOST_WORKERS, MOST_DEMANDED = 4096, 256
FEWEST_EXPECTED = 4
"""Nodes that have yet to join may be undeclared, as under KubeRay."""


class Cluster(Workers):
    """Joins the cluster when it is created. Nodes may come and go, and all run this process's code."""

    keeps_warm = False
    _where = "the cluster"
    _knows_its_limits = "KUBERNETES_SERVICE_HOST" not in os.environ  # KubeRay does not say what it can scale up to

    def __init__(self, address: str, methods: Iterable[type[Method]], gpu_share: float, gpus: float | None) -> None:
        os.environ.update(QUIET, RAY_OVERRIDE_JOB_RUNTIME_ENV="1")  # a submitted launch has an environment already
        import ray

        _require_node_of(address)
        with staged_code() as code:
            environment = {"working_dir": str(code), "env_vars": WORKER_ENVIRONMENT}
            try:
                ray.init(address, runtime_env=environment, log_to_driver=False, logging_level=logging.CRITICAL)
            except (OSError, RuntimeError, ray.exceptions.RayError) as error:
                raise BadInput(
                    f"cannot join the Ray cluster at {address} ({error}); for this machine alone, set RAY_ADDRESS=local"
                ) from error
        super().__init__(methods, gpu_share, gpus)
        self.enter_context(redirect_stdout(io.StringIO()))  # Ray prints tables and notices even when told to be silent
        self.callback(ray.shutdown)
        self._send_methods_by_value()
        self.demand: list[Any] = []
        self.looked_at = self.said_at = -math.inf
        self.said, self.live = self.describe(), 0

    @staticmethod
    def _nodes() -> list[dict[str, float]]:
        import ray

        return [node["Resources"] for node in ray.nodes() if node["Alive"]]

    @staticmethod
    def _declared_nodes() -> list[dict[str, float]]:
        """Workers scale to zero, so the head's file says more of what the cluster can become than its nodes do."""
        file = Path(CLUSTER_FILE).expanduser()
        types = yaml.safe_load(file.read_bytes()).get("available_node_types", {}) if file.exists() else {}
        return [kind.get("resources", {}) for kind in types.values() for _ in range(kind.get("max_workers", 1))]

    def _gpus(self) -> int:
        return int(sum(resources.get("GPU", 0) for resources in (*self._nodes(), *self._declared_nodes())))

    def _fitting_on(self, nodes: list[dict[str, float]]) -> int:
        return sum(self._fitting(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes)

    @property
    def expected(self) -> int:
        return max(self._fitting_on(self._nodes()), self._fitting_on(self._declared_nodes()), FEWEST_EXPECTED)

    def limit_to(self, jobs: int) -> None:
        self.most = MOST_WORKERS  # `request_slots` is the limit, since nodes come and go

    def request_slots(self, waiting: int) -> int:
        if time.monotonic() - self.looked_at >= 1:
            self.looked_at = time.monotonic()
            self.live = self._fitting_on(self._nodes())
            self._demand(min(waiting, MOST_DEMANDED))
            starved = waiting and not self.live and self.looked_at - self.said_at > 3 * LINE_SECONDS
            hardware = self.describe()
            if hardware != self.said or starved:
                say(f"Waiting for a worker: {hardware}" if starved else f"Now on {hardware}")
                self.said, self.said_at = hardware, self.looked_at
        return self.live

    def _demand(self, wanted: int) -> None:
        """Ask the autoscaler for workers by empty tasks. Unlike `request_resources`, those end with this process."""
        import ray

        if self.demand:
            _, self.demand = ray.wait(self.demand, num_returns=len(self.demand), timeout=0)
        while len(self.demand) > wanted:
            ray.cancel(self.demand.pop())
        self.demand += [self._empty_task.remote() for _ in range(wanted - len(self.demand))]

    @cached_property
    def _empty_task(self) -> Any:
        import ray

        return ray.remote(num_cpus=1, num_gpus=self.gpus, max_calls=0)(lambda: None)

    def describe(self) -> str:
        nodes = self._nodes()
        cores, gpus = (int(sum(node.get(kind, 0) for node in nodes)) for kind in ("CPU", "GPU"))
        each = f"; a worker takes {self.gpus:g} of a GPU" if self.gpus else ""
        processors = f"{pluralize(cores, 'CPU core')} and {pluralize(gpus, 'GPU')}"
        return f"a Ray cluster of {pluralize(len(nodes), 'node')}, {processors}{each}"

    def start(self, module: str) -> Path:
        if self.scratch is None:
            self.scratch = Path(
                self.enter_context(tempfile.TemporaryDirectory(prefix="study-", ignore_cleanup_errors=True))
            )
        return self.scratch


def cluster_address() -> str | None:
    """RAY_ADDRESS, or that of the cluster which this user started here and which still answers."""
    if address := os.environ.get("RAY_ADDRESS", "").strip():
        return None if address == "local" else address
    ours = os.access(HEADS_NOTE, os.R_OK) and HEADS_NOTE.stat().st_uid == os.getuid()
    if not ours:
        return None
    address = HEADS_NOTE.read_text().strip()
    return address if _answers(address) else None


def find_workers(methods: Iterable[type[Method]], gpu_share: float, gpus: float | None = None) -> Workers:
    address = cluster_address()
    return Cluster(address, methods, gpu_share, gpus) if address else Workers(methods, gpu_share, gpus)


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    return port.isdecimal() and int(port) < 2**16 and listening(int(port), host.strip("[]"))


def _require_node_of(address: str) -> None:
    """Refuse a cluster that this machine is no node of, where Ray would wait and then abort the process."""
    if "://" in address or not is_a_ray_node():
        raise BadInput(
            f"RAY_ADDRESS={address} must name, as HOST:PORT or auto, a cluster that this machine is a node of; "
            "from elsewhere use --cluster, or ray job submit"
        )
    if address != "auto" and not _answers(address):
        raise BadInput(f"nothing answers at RAY_ADDRESS={address}")
