"""Launching and opening studies from Python. Large libraries are imported late, since every command imports this."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.base.text import arguments, join_list
from study.storage.store import Store
from trainables.errors import BadInput

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch import nn

    from study.analysis.verdict import Verdict
    from trainables.config import Value

Location = str | os.PathLike[str]


class Study:
    """A study as it stood when it was opened. Opening one writes nothing."""

    def __init__(self, store: Store, name: str) -> None:
        from study.storage.ledger import launched_ledger
        from study.storage.results import results_table

        self._store, self._ledger = store, launched_ledger(store.existing_folder(name))
        self._table = results_table(self._ledger)
        self.name, self.report = self._ledger.folder.name, self._ledger.folder / "report.html"

    @cached_property
    def table(self) -> DataFrame:
        """One row per trial, as in the Parquet file."""
        from study.storage.results import as_arrow
        from study.tracking.mirror_index import MirrorIndex

        return as_arrow(self._table, MirrorIndex.read(self._store, self._ledger.folder).runs).to_pandas()

    @cached_property
    def verdict(self) -> Verdict:
        """Prints as the sentences; `best`, `scores`, `margins` and `audit` hold the figures."""
        from study.analysis.verdict import judge

        return judge(self._table)

    def best_model(self, task: str | None = None) -> nn.Module:
        """What `trainables.load` gives for the winner's checkpoint."""
        from trainables import load

        if self.verdict.best is None:
            raise BadInput(f"the study '{self.name}' has no winner. {self.verdict.findings[0]}")
        if self.verdict.best["checkpoint"] is None:
            raise BadInput(f"the checkpoint of the study '{self.name}' is missing or damaged; launch it again")
        return load(self.verdict.best["checkpoint"], task)

    def __repr__(self) -> str:
        return str(self.verdict)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(str(self.verdict))}</pre>'


def open_study(name: str, store: Location | None = None) -> Study:
    return Study(_store(store), name)


def run_sweep(sweep: Location, settings: Mapping[str, Value | Sequence[Value]] | None = None, **options: Any) -> Study:
    """`study.launch`, with `--set` as `settings` and every other flag as a keyword: `seeds=3, no_confirm=True`.

    It runs in a process of its own, so Ray and the signal handlers never touch the caller's. With `cluster=FILE`
    the head's store is fetched afterwards, as `study.fetch` would, and the study is opened in that copy.
    """
    texts = {
        key: join_list(map(str, v)) if isinstance(v, list | tuple | range) else v for key, v in (settings or {}).items()
    }
    if options.get("dry_run"):
        raise BadInput("a dry run makes no study; use python -m study.launch --dry-run")
    store, cluster = _store(options.get("store")), options.get("cluster")
    if cluster:
        options.pop("store", None)  # It names where the copy goes. The head has a store of its own.
    answer = _run("launch", [*arguments({"sweep": sweep, "settings": texts, **options}), "--json"])
    if cluster:
        fetched = _run("fetch", ["--cluster", str(cluster), "--store", str(store.root)])
        store = Store(Path(fetched.splitlines()[-1]), embedded=True)
    return Study(store, json.loads(answer)["study"])


def _run(command: str, words: list[str]) -> str:
    """Run one of our commands, show what it says, pass each interrupt on, and return its standard output."""
    last_line, interrupt = "", None
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(
            [sys.executable, "-m", f"study.{command}", *words],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        ) as process,
    ):
        assert process.stderr
        while process.returncode is None:
            try:
                for last_line in process.stderr:  # a notebook shows only what goes through sys.stderr
                    print(last_line, end="", file=sys.stderr)
                process.wait()
            except KeyboardInterrupt as error:
                interrupt = error
                process.send_signal(signal.SIGINT)
        if interrupt:
            raise interrupt
        if process.returncode == 2:
            raise BadInput(last_line.removeprefix("error: ").strip())
        if process.returncode:
            raise RuntimeError(f"the {command} ended with status {process.returncode}; its output says why")
        output.seek(0)
        return output.read()


def _store(folder: Location | None) -> Store:
    return Store(Path(folder or os.environ.get("STUDY_STORE") or "results"))
