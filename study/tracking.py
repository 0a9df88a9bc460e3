"""The launcher's side of the MLflow mirror, which runs in its own process so that it can never slow training."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Self

from study.cli import say
from study.interrupt import Interrupt
from study.store import MLFLOW_ENVIRONMENT, Store
from trainables.files import write_atomically

if TYPE_CHECKING:
    from study.analysis.verdict import Verdict
    from study.ledger import Ledger

DRAIN_SECONDS = 60.0
DRAIN_SECONDS_PER_TRIAL = 1.0

# By default one call to a dead server blocks for minutes. The mirror retries from the ledger instead.
IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "15"}


@dataclass
class MirrorIndex:
    """Where a study is in one MLflow, kept so that the results table can be rebuilt without it."""

    experiment: str | None = None
    runs: dict[int, str] = field(default_factory=dict)
    model: str | None = None
    """The URI of the registered winner."""

    @staticmethod
    def path(store: Store, folder: Path) -> Path:
        if store.tracking_uri == store.embedded_uri:
            return folder / "mlflow-runs.json"
        # A digest, since the URI may hold a password.
        return folder / f"mlflow-runs-{sha256((store.server_url or store.tracking_uri).encode()).hexdigest()[:8]}.json"

    @classmethod
    def read(cls, store: Store, folder: Path) -> Self:
        if not cls.path(store, folder).exists():
            return cls()
        saved = json.loads(cls.path(store, folder).read_bytes())
        return cls(saved["experiment"], {int(trial): run for trial, run in saved["runs"].items()}, saved["model"])

    def write(self, store: Store, folder: Path) -> None:
        write_atomically(self.path(store, folder), json.dumps(asdict(self)).encode())


class Tracker:
    """Starts `study.mirror`, which lives only as long as its standard input stays open.

    It takes seconds to import MLflow, so a launch starts it first of all, on a core that would be idle.
    """

    def __init__(self) -> None:
        self.output = tempfile.TemporaryFile()  # noqa: SIM115  (closed on exit)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "study.mirror"],
            env=IMPATIENT | dict(os.environ) | MLFLOW_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=self.output,
            stderr=self.output,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the launcher, which still has runs to close
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()
        self.output.close()

    def follow(self, store: Store, ledger: "Ledger", interrupt: Interrupt) -> None:
        """Until now the mirror has touched no file."""
        self.ledger, self.interrupt = ledger, interrupt
        self._send({"store": str(store.root), "study": ledger.folder.name})

    def _send(self, message: Mapping[str, object]) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(message).encode() + b"\n")

    def finish(self, verdict: "Verdict") -> None:
        """Send the summary and wait, within a limit, for MLflow to catch up."""
        margins = {f"margin/{margin.arm}/{margin.baseline}": margin.mean for margin in verdict.margins}
        metrics = {f"best/{key}": score for key, score in verdict.scores.items()} | margins
        summary = {"findings": verdict.findings, "doubts": verdict.doubts, "metrics": metrics}
        summary["scale"] = self.ledger.study["definition"]["scale"]
        self._send(summary)

        deadline = time.monotonic() + DRAIN_SECONDS + DRAIN_SECONDS_PER_TRIAL * len(self.ledger.records)
        while self.process.poll() is None and time.monotonic() < deadline and not self.interrupt.overdue:
            time.sleep(0.02)
        log = self.ledger.folder / "mlflow.log"
        self.output.seek(0)
        log.write_bytes(self.output.read())
        if self.process.poll() != 0:
            say(f"MLflow is behind (see {log}). No result is lost: launch again to fill the gap.")
