"""python -m study.ui: serve the MLflow UI on a store."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from urllib.parse import urlencode

import click

from study import saved_view
from study.cli import run_command, say, store_option
from study.interrupt import Interrupt
from study.ledger import Ledger
from study.store import MLFLOW_ENVIRONMENT, Store
from study.tracking import MirrorIndex
from trainables.errors import BadInput

HOST = "127.0.0.1"  # MLflow has no login
PORTS = range(5000, 5100)
SERVER_ENVIRONMENT = MLFLOW_ENVIRONMENT | {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # or it fetches a list of language models
}


@click.command()
@click.argument("name", required=False)
@store_option
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="By default the first free one from 5000.")
def ui(name: str | None, store: Store, port: int | None) -> int:
    """Serve the MLflow UI on loopback until Ctrl-C, and print a link to the study NAME, or to the latest."""
    if not store.studies():
        raise BadInput(f"there is no study in {store.root}; launch one, or choose another --store")
    page = _runs_page(store, Ledger(store.existing_folder(name or store.studies()[0])))
    if store.server_url:
        print(f"{store.server_url}/{page}")
        return 0
    if store.tracking_uri == store.embedded_uri and not store.database.exists():
        raise BadInput(f"{store.database} does not exist yet; launch the study again, or set MLFLOW_TRACKING_URI")
    return _serve(store, _free_port(port), page)


def _runs_page(store: Store, ledger: Ledger) -> str:
    """The study's runs, best first. Without `workflowType`, a fresh browser lands on MLflow's tracing pages."""
    experiment = MirrorIndex.read(store, ledger.folder).experiment
    if experiment is None:
        return "#/experiments?workflowType=machine_learning"
    query = urlencode({"workflowType": "machine_learning", "viewStateShareKey": saved_view.KEY})
    return f"#/experiments/{experiment}/runs?{query}"


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else PORTS:
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise BadInput(f"port {port} is in use or not allowed; choose another with --port")


def _serve(store: Store, port: int, page: str) -> int:
    interrupt = Interrupt()
    interrupt.listen()
    signal.signal(signal.SIGHUP, interrupt.receive)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", store.tracking_uri, "--default-artifact-root", store.artifacts.as_uri()]
    say("Starting MLflow...")
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(
            [*command, "--no-serve-artifacts"],
            env=os.environ | SERVER_ENVIRONMENT,
            stdout=log,
            stderr=log,
            start_new_session=True,  # a group of its own, so that its children can be ended with it
        )
        announced = False
        try:
            while server.poll() is None and not interrupt.signal:
                if not announced and (announced := _listening(port)):
                    print(f"http://{HOST}:{port}/{page}", flush=True)
                    say("Press Ctrl-C to stop.")
                time.sleep(0.1)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()
        if interrupt.signal:
            return 128 + interrupt.signal
        log.seek(0)
        say(f"{log.read()[-2000:]}error: MLflow stopped")
    return 1


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


if __name__ == "__main__":
    run_command(ui)
