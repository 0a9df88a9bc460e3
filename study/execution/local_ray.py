"""A private Ray on this machine that listens on loopback only and reports to no one."""

import io
import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from study.execution.ray_internals import start_up_overridden
from study.storage.store import MLFLOW_ENVIRONMENT
from trainables.startup import ALLOCATOR

PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this picks loopback on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
}
QUIET = MLFLOW_ENVIRONMENT | {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it prints a native stack on SIGTERM
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would copy the working directory to each worker
    "RAY_SCHEDULER_EVENTS": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the ledger is the only resume
}
WORKER_ENVIRONMENT = ALLOCATOR | {
    "AOT_INDUCTOR_ENABLE_LINE_TABLES": "0",  # steps compile sooner without debugging information
    "PYTHONUNBUFFERED": "1",  # also in C, or a crash would lose what a trial printed last
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # or a worker that was given no GPU would see them all
}


def import_ray() -> None:
    """Must be the first import of Ray, which is when it reads some of these settings."""
    # A token of our own, or Ray would store one in the user's home.
    os.environ.update(PRIVATE | QUIET | WORKER_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray  # noqa: F401


@contextmanager
def local_ray(workers: int, gpus: int) -> Iterator[Path]:
    """Start Ray and yield its scratch folder, which goes when Ray does."""
    import ray

    with (
        # Not under TMPDIR: Ray's sockets live here, and a socket's path may have about 100 bytes.
        tempfile.TemporaryDirectory(prefix="study-", dir="/tmp", ignore_cleanup_errors=True) as scratch,
        redirect_stdout(io.StringIO()),  # Ray prints tables and notices, until it stops, even when told to be silent
    ):
        try:
            with start_up_overridden():
                ray.init(
                    address="local",
                    num_cpus=workers,
                    num_gpus=gpus,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                    _temp_dir=scratch,
                )
            yield Path(scratch)
        finally:
            ray.shutdown()
