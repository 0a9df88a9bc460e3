"""python -m study.ui: serve the MLflow UI on a store."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import click

from study.base.console import Unreachable, say
from study.base.interrupt import Interrupt
from study.base.ports import HOST, MLFLOW_PORT, free_port, listening
from study.cli import run_command, store_option
from study.storage.store import Store
from study.tracking import saved_view
from study.tracking.artifact_paths import point_artifacts_here
from study.tracking.mirror_index import MirrorIndex
from study.tracking.server import DATABASE_VARIABLE, SERVER_ENVIRONMENT, server_command
from trainables.errors import BadInput

PORTS = range(MLFLOW_PORT, MLFLOW_PORT + 100)


@click.command()
@click.argument("name", required=False)
@store_option
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="By default the first free one from 5000.")
@click.option("--cluster", metavar="FILE", help="Forward the UI of that cluster's head instead.")
def ui(name: str | None, store: Store, port: int | None, cluster: str | None) -> int:
    """Serve the MLflow UI on loopback until Ctrl-C, and print a link to the study NAME, or to the latest."""
    if cluster:
        return _forward(cluster, name, free_port([port] if port else PORTS))
    if not store.studies():
        raise BadInput(f"there is no study in {store.root}; launch one, or choose another --store")
    folder = store.existing_folder(name or store.studies()[0])
    if store.is_embedded and not store.database.exists():
        raise BadInput(f"{store.database} does not exist yet; launch the study again, or set MLFLOW_TRACKING_URI")
    page = _runs_page(store, folder)
    if store.server_url:
        print(f"{store.server_url}/{page}")
        return 0
    point_artifacts_here(store)
    return _serve(store, free_port([port] if port else PORTS), page)


def _forward(cluster: str, name: str | None, port: int) -> int:
    from study.cluster.head import Head

    head = Head(cluster)
    # With no study there yet, the link is to the front page.
    argument = shlex.quote(name) if name else "|| true"
    link = head.run(f"python -m study.ui {argument}")
    interrupt = Interrupt()
    interrupt.listen()
    with head.tunnel(port, MLFLOW_PORT) as ssh:
        print(f"http://{HOST}:{port}/#{link.strip().partition('#')[2]}", flush=True)
        say("Press Ctrl-C to stop.")
        while ssh.poll() is None and not interrupt.signal:
            time.sleep(0.1)
    if not interrupt.signal:
        raise Unreachable(f"the connection to {head.login} was lost")
    return 128 + interrupt.signal


def _runs_page(store: Store, folder: Path) -> str:
    """The study's runs, best first. Without `workflowType`, a fresh browser lands on MLflow's tracing pages."""
    experiment = MirrorIndex.read(store, folder).experiment
    if experiment is None:
        say(f"MLflow shows no runs of '{folder.name}' yet, so the link is to its front page. A launch writes them.")
        return "#/experiments?workflowType=machine_learning"
    query = urlencode({"workflowType": "machine_learning", "viewStateShareKey": saved_view.KEY})
    return f"#/experiments/{experiment}/runs?{query}"


def _serve(store: Store, port: int, page: str) -> int:
    interrupt = Interrupt()
    interrupt.listen()
    command = [*server_command(port), "--default-artifact-root", store.artifacts.as_uri()]
    say("Starting MLflow...")
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(
            [*command, "--no-serve-artifacts"],
            env=os.environ | SERVER_ENVIRONMENT | {DATABASE_VARIABLE: store.uri_with_credentials},
            stdout=log,
            stderr=log,
            start_new_session=True,  # a group of its own, so that its children can be ended with it
        )
        announced = False
        try:
            while server.poll() is None and not interrupt.signal:
                if not announced and listening(port):
                    announced = True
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
        say(f"{store.hide_credentials(log.read())[-2000:]}error: MLflow stopped")
    return 1


if __name__ == "__main__":
    run_command(ui)
