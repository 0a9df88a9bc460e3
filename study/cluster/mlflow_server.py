"""Starts the head's MLflow server, which outlives the login and Ray, unless it is running already."""

import os
import subprocess
import sys
import time
from pathlib import Path

from study.base.ports import MLFLOW_PORT, listening
from study.storage.store import Store
from study.tracking.server import DATABASE_VARIABLE, SERVER_ENVIRONMENT, server_command


def main() -> None:
    os.environ.update(SERVER_ENVIRONMENT)
    from study.tracking.experiment import create_database

    store = Store(Path(os.environ["STUDY_STORE"]))
    store.root.mkdir(parents=True, exist_ok=True)
    create_database(store)
    # Artifacts go through the server, so that a client at the far end of a tunnel can download them.
    command = [*server_command(MLFLOW_PORT), "--artifacts-destination", str(store.artifacts)]
    command += ["--uvicorn-opts", "--no-access-log"]
    lock, log = store.root / ".server.lock", store.root / ".server.log"
    if listening(MLFLOW_PORT):
        if subprocess.run(["flock", "--nonblock", lock, "true"]).returncode == 0:
            sys.exit(f"another program listens on port {MLFLOW_PORT}, which MLflow needs")
        return
    with log.open("ab") as output:
        server = subprocess.Popen(
            ["flock", "--nonblock", lock, *command],
            cwd=store.root,
            env=os.environ | {DATABASE_VARIABLE: store.embedded_uri},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    (store.root / ".server.pid").write_text(f"{server.pid}\n")
    while not listening(MLFLOW_PORT):
        if server.poll() is not None:
            sys.exit(f"MLflow did not start; see {log}")
        time.sleep(0.2)


if __name__ == "__main__":
    main()
