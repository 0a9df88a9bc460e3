"""Ports on loopback, the only interface that we serve on: MLflow has no login."""

import os
import socket
from collections.abc import Iterable
from contextlib import suppress

from trainables.errors import BadInput

HOST = "127.0.0.1"
MLFLOW_PORT, RAY_JOBS_PORT = 5000, 8265


def bypass_proxies() -> None:
    """Reach loopback directly, also in child processes. A proxy cannot reach a tunnel, and would get Ray's token."""
    if (hosts := os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")) != "*":
        os.environ["no_proxy"] = f"{hosts},{HOST},localhost".lstrip(",")


def free_port(candidates: Iterable[int]) -> int:
    for port in candidates:
        with suppress(OSError), socket.create_server((HOST, port)) as server:
            return server.getsockname()[1]
    raise BadInput(f"port {port} is in use or not allowed; choose another with --port")


def listening(port: int, host: str = HOST) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=5):
        return True
    return False
