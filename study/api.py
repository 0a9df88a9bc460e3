"""Launching and opening studies from Python. Large libraries are imported late, since every command imports this."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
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
    from study.execution.in_process import TrainedTrial
    from trainables.config import Value
    from trainables.data.named import DataSource
    from trainables.method import Method

Location = str | os.PathLike[str]
type Settings = Mapping[str, Value | Sequence[Value]]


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


def run_sweep(sweep: Location | None = None, settings: Settings | None = None, **options: Any) -> Study:
    """`study.launch`, with `--set` as `settings` and every other flag as a keyword: `seeds=3, no_confirm=True`.

    It runs in a process of its own, so Ray and the signal handlers never touch the caller's. With `cluster=FILE`
    the head's store is fetched afterwards, as `study.fetch` would, and the study is opened in that copy.
    """
    texts = _as_typed(settings)
    if isinstance(options.get("at_least"), Mapping):
        options["at_least"] = [f"{name}={floor}" for name, floor in options["at_least"].items()]
    if isinstance(options.get("objective"), list | tuple):
        options["objective"] = ",".join(options["objective"])
    if options.get("debug"):
        raise BadInput("debugging makes no study; use study.train_trial")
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


def train_trial(
    method: type[Method], settings: Settings | None = None, *, data: DataSource = "digits", seed: int = 0
) -> TrainedTrial:
    """Train one trial in this process, with no Ray and no store, and score it on validation as a study would."""
    from search_spaces import Scale, Sweep
    from study.execution.in_process import first_configuration, train_here
    from study.planning.planner import make_plan

    sweep = Sweep(question="", method=[method], scales={"quick": Scale(data=data)})
    typed = [f"{key}={text}" for key, text in _as_typed(settings).items()]
    plan = make_plan("trial", sweep, typed=typed, name="trial", rehearsed=False)
    if plan.space.nuisance:
        raise BadInput(f"one trial takes one value of {next(iter(plan.space.nuisance))}; use run_sweep for several")
    return train_here(plan, first_configuration(plan), seed, show=lambda point: None)


def audit(model: nn.Module, data: DataSource, eps: float | str, **options: Any) -> dict[str, Any]:
    """`study.evaluate --audit --json` on a module from images in 0..1 to logits. Other flags are keywords."""
    from study.auditing.handover import handed_over

    if options.get("cluster"):
        raise BadInput("a module in memory cannot be sent to a cluster; export it, and use study.evaluate --cluster")
    words = ["module", *arguments({"eps": eps, **options}), "--audit", "--handover", "--json"]
    return json.loads(_run("evaluate", words, handed_over(model, data)))


def _as_typed(settings: Settings | None) -> dict[str, Any]:
    listed = list | tuple | range
    return {key: join_list(map(str, v)) if isinstance(v, listed) else v for key, v in (settings or {}).items()}


def _run(command: str, words: list[str], given: bytes | None = None) -> str:
    """Run one of our commands, show what it says, pass each interrupt on, and return its standard output."""
    last_line, interrupt = "", None
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(
            [sys.executable, "-m", f"study.{command}", *words],
            stdin=None if given is None else subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            env=os.environ | ({"PYTHONPATH": os.pathsep.join(sys.path)} if given else {}),
        ) as process,
    ):
        assert process.stderr
        if process.stdin:
            with suppress(BrokenPipeError), process.stdin:  # The command may have refused its flags.
                process.stdin.buffer.write(given)  # type: ignore[attr-defined]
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
