"""Where things are in a store, and which MLflow it feeds."""

import errno
import os
import re
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote, urlsplit

from trainables.errors import BadInput, unknown

LOG = "log.jsonl"
TRACKING_VARIABLE = "MLFLOW_TRACKING_URI"
CLUSTER_VARIABLE = "STUDY_SUBMITTED_THROUGH"
FULL = (errno.ENOSPC, errno.EDQUOT)
SQLITE = "sqlite:///"

MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",  # or the mirror would end with batches unsent
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class Store:
    def __init__(self, root: Path, embedded: bool = False) -> None:
        """With `embedded`, its own database is used whatever the environment says."""
        self.typed = str(root)
        self.root = root.expanduser().resolve()
        self.database = self.root / "mlflow.db"
        self.artifacts = self.root / "mlflow-artifacts"
        self.embedded_uri = sqlite_uri(self.database)
        self.tracking_uri = ("" if embedded else os.environ.get(TRACKING_VARIABLE, "").strip()) or self.embedded_uri
        if self.tracking_uri.startswith(SQLITE):
            # The same database from any working directory.
            self.tracking_uri = SQLITE + str(Path(quote(str(Path.cwd())), self.tracking_uri.removeprefix(SQLITE)))

    @property
    def server_url(self) -> str | None:
        """The tracking server's address without credentials, if there is a server."""
        parts = urlsplit(self.tracking_uri)
        if parts.scheme not in ("http", "https"):
            return None
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")

    def folder(self, name: str) -> Path:
        if not re.fullmatch(r"\w([\w .+=-]{0,98}\w)?", name) or re.match(r"mlflow(\.db|-artifacts)", name, re.I):
            nearest = re.sub(r"\W+", "_", name)[:100].strip("_") or "study"
            raise BadInput(f"{name!r} cannot name a study's folder; the nearest valid choice is --name {nearest}")
        return self.root / name

    def require_writable(self) -> None:
        existing = next(folder for folder in (self.root, *self.root.parents) if os.path.exists(folder))  # noqa: PTH110
        try:
            TemporaryFile(dir=existing).close()
        except OSError as error:
            raise unwritable(self.root, error) from error

    def studies(self) -> list[str]:
        """Names, the latest to change first."""
        logs = sorted(self.root.glob(f"*/{LOG}"), key=lambda log: -log.stat().st_mtime)
        return [log.parent.name for log in logs]

    def existing_folder(self, name: str) -> Path:
        name = name.rstrip("/")
        if name not in self.studies():
            raise unknown(f"study in {self.root}:", name, self.studies())
        return self.root / name

    def ui_command(self, name: str) -> str:
        """Works when pasted into any shell on this machine, or for a submitted launch, on the one that it came from."""
        if cluster := os.environ.get(CLUSTER_VARIABLE):
            return shlex.join(["python", "-m", "study.ui", name, "--cluster", cluster])
        command = [sys.executable, "-m", "study.ui", name, "--store", str(self.root)]
        if self.tracking_uri == self.embedded_uri:
            return shlex.join(command)
        return f"{TRACKING_VARIABLE}={shlex.quote(self.server_url or self.tracking_uri)} {shlex.join(command)}"


def cannot_write(error: OSError) -> str:
    cause = "the disk is full" if error.errno in FULL else error.strerror or error
    return f"error: cannot write to the store ({cause}). What was saved is whole; mend that and launch again."


def unwritable(folder: Path, error: OSError) -> BadInput:
    return BadInput(f"cannot write to the store {folder} ({error.strerror}); choose another with --store")


def sqlite_uri(database: Path) -> str:
    return SQLITE + quote(str(database))
