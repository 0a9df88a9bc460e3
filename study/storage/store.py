"""Where things are in a store, and which MLflow it feeds."""

import errno
import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote, unquote

from study.base.credentials import hide_credentials, without_credentials
from study.storage import names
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
# By default one call to a dead server blocks for minutes. The mirror retries from the ledger instead.
IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}


class Store:
    def __init__(self, root: Path, embedded: bool = False) -> None:
        """With `embedded`, its own database is used whatever the environment says."""
        self.typed = str(root)
        self.root = root.expanduser().resolve()
        self.database = self.root / "mlflow.db"
        self.artifacts = self.root / "mlflow-artifacts"
        self.embedded_uri = sqlite_uri(self.database)
        uri = ("" if embedded else os.environ.get(TRACKING_VARIABLE, "").strip()) or self.embedded_uri
        if uri.startswith(SQLITE):
            # The same database from any working directory.
            uri = SQLITE + str(Path(quote(str(Path.cwd())), uri.removeprefix(SQLITE)))
        self.uri_with_credentials = uri
        """Only for connecting. Whatever is printed or stored takes `tracking_uri`."""
        self.tracking_uri = without_credentials(uri)

    @property
    def is_embedded(self) -> bool:
        return self.tracking_uri == self.embedded_uri

    @property
    def server_url(self) -> str | None:
        """The tracking server's address without credentials, if there is a server."""
        if not self.tracking_uri.lower().startswith(("http://", "https://")):
            return None
        return self.tracking_uri.rstrip("/")

    @property
    def sqlite_file(self) -> Path | None:
        """MLflow's database, if that is a file."""
        if not self.tracking_uri.startswith(SQLITE):
            return None
        return Path(unquote(self.tracking_uri.removeprefix(SQLITE).partition("?")[0]))

    def hide_credentials(self, text: str) -> str:
        """For whatever MLflow or a database driver has said, before it is shown or stored."""
        return hide_credentials(text, self.uri_with_credentials)

    def folder(self, name: str) -> Path:
        names.require_valid(names.composed(name))
        return self.root / self._as_stored(name)

    def _as_stored(self, name: str) -> str:
        """A folder that was copied from another system may format_value its accents in another way."""
        alike = [path.name for path in self.root.glob("*") if names.composed(path.name) == names.composed(name)]
        if name in alike:
            return name
        return alike[0] if alike else names.composed(name)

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
        name = self._as_stored(name.rstrip("/"))
        if name not in self.studies():
            raise unknown(f"study in {self.root}:", name, self.studies())
        return self.root / name

    def ui_command(self, name: str) -> str:
        """Works when pasted into any shell on this machine, or for a submitted launch, on the one that it came from."""
        if cluster := os.environ.get(CLUSTER_VARIABLE):
            return shlex.join(["python", "-m", "study.ui", name, "--cluster", cluster])
        command = [sys.executable, "-m", "study.ui", name, "--store", str(self.root)]
        if self.is_embedded:
            return shlex.join(command)
        if not self.server_url and self.tracking_uri != self.uri_with_credentials:
            # The UI needs the database's password, so the shell must supply it.
            return f'{TRACKING_VARIABLE}="${{{TRACKING_VARIABLE}:?}}" {shlex.join(command)}'
        return f"{TRACKING_VARIABLE}={shlex.quote(self.server_url or self.tracking_uri)} {shlex.join(command)}"


def cannot_write(error: OSError) -> str:
    cause = "the disk is full" if error.errno in FULL else error.strerror or error
    return f"error: cannot write to the store ({cause}). What was saved is whole; mend that and launch again."


def unwritable(folder: Path, error: OSError) -> BadInput:
    return BadInput(f"cannot write to the store {folder} ({error.strerror}); choose another with --store")


def sqlite_uri(database: Path) -> str:
    return SQLITE + quote(str(database))
