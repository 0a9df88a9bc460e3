"""The launcher's side of the MLflow mirror, which runs in its own process so that it can never slow training."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from study.base.console import say
from study.base.interrupt import Interrupt
from study.storage.store import IMPATIENT, MLFLOW_ENVIRONMENT, Store
from study.tracking.mirror_index import MirrorIndex

if TYPE_CHECKING:
    from study.analysis.verdict import Verdict
    from study.storage.ledger import Ledger

DRAIN_SECONDS = 60.0
DRAIN_SECONDS_PER_TRIAL = 1.0
CLOSING_SECONDS = 20.0
"""How long MLflow has to close its runs in a launch that was told to stop."""


class Tracker:
    """Starts `study.tracking.mirror`, which lives only as long as its standard input stays open.

    It takes seconds to import MLflow, so a launch starts it first of all, on a core that would be idle.
    """

    def __init__(self) -> None:
        self.output = tempfile.TemporaryFile()  # noqa: SIM115  (closed on exit)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "study.tracking.mirror"],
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

    def follow(self, store: Store, ledger: Ledger, interrupt: Interrupt) -> None:
        """Tell the mirror which study to copy. Until then it touches no file."""
        self.store, self.ledger, self.interrupt = store, ledger, interrupt
        self._send({"store": str(store.root), "study": ledger.folder.name})

    def _send(self, message: Mapping[str, object]) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(message).encode() + b"\n")

    def finish(self, verdict: Verdict) -> None:
        """Send the summary and wait, within a limit, for MLflow to catch up."""
        margins = {f"margin/{margin.arm}/{margin.baseline}": margin.mean for margin in verdict.margins}
        metrics = {f"best/{key}": score for key, score in verdict.scores.items()} | margins
        self._send(
            {
                "findings": verdict.findings,
                "doubts": verdict.doubts,
                "metrics": metrics,
                "scale": self.ledger.definition.scale,
                "winner": verdict.best["trial"] if verdict.best else None,
            }
        )
        self._wait()

        log = self.ledger.folder / "mlflow.log"
        self.output.seek(0)
        log.write_bytes(self.store.hide_credentials(self.output.read().decode(errors="replace")).encode())
        if self.process.poll() != 0:
            say(
                f"MLflow is behind (see {log}), so its runs and its model may be out of date. "
                "No result is lost: launch again to fill the gap."
            )
        elif (index := MirrorIndex.saved(self.store, self.ledger)) and index.notice:
            say(index.notice)

    def _wait(self) -> None:
        """A second signal gives up on the workers, but not on closing the runs. That takes one more."""
        deadline = time.monotonic() + DRAIN_SECONDS + DRAIN_SECONDS_PER_TRIAL * len(self.ledger.records)
        most_signals = max(2, self.interrupt.signals)
        while self.process.poll() is None and time.monotonic() < deadline and self.interrupt.signals <= most_signals:
            if self.interrupt.signal:
                deadline = min(deadline, time.monotonic() + CLOSING_SECONDS)
            time.sleep(0.02)
