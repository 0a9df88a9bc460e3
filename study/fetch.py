"""python -m study.fetch: bring a cluster's store home."""

import json
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import click

from study.base.console import say
from study.cli import run_command, store_option
from study.cluster.head import Head
from study.cluster.snapshot import MANIFEST
from study.storage.ledger import Ledger
from study.storage.store import LOG, Store
from study.tracking.artifact_paths import point_artifacts_here
from trainables.errors import BadInput


@click.command()
@click.option("--cluster", required=True, metavar="FILE", help="The file that `ray up` was given.")
@store_option
def fetch(cluster: str, store: Store) -> int:
    """Copy the head's store, also while studies run, into the folder of the cluster's name in the local store.

    Fetching again brings what is new. It never replaces anything that was made or changed locally.
    """
    head = Head(cluster)
    home = Store(store.folder(head.name), embedded=True)
    store.require_writable()
    _require_untouched(home)
    store.root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=store.root) as scratch:
        new = Path(scratch, "new")
        if home.root.exists():  # rsync then sends only what differs, and it replaces a link and never edits one
            shutil.copytree(home.root, new, copy_function=os.link, ignore=shutil.ignore_patterns("*.resume"))
        snapshot = head.run("python -m study.cluster.snapshot").splitlines()[-1]
        try:
            head.download(snapshot, new)
        finally:
            head.run(f"rm -r {shlex.quote(snapshot)}")
        _require_untouched(home)
        _require_continuation(home, new)
        if home.root.exists():
            home.root.rename(Path(scratch, "old"))
        new.rename(home.root)
    point_artifacts_here(home)

    from study.reporting.publish import publish  # late, so that --help is quick

    for name in home.studies():
        if (ledger := Ledger(home.root / name)).launches:
            say(f"{name}: {publish(home, ledger).verdict.findings[0]}")
    print(home.root)
    return 0


def _require_untouched(home: Store) -> None:
    if not home.root.exists():
        return
    lengths = {name: (home.root / name / LOG).stat().st_size for name in home.studies()}
    if not (home.root / MANIFEST).is_file() or json.loads((home.root / MANIFEST).read_bytes()) != lengths:
        raise BadInput(f"{home.root} holds local results; move it, or fetch into another --store")


def _require_continuation(home: Store, new: Path) -> None:
    fetched = json.loads((new / MANIFEST).read_bytes())
    for name in home.studies():
        if name not in fetched or not (new / name / LOG).read_bytes().startswith((home.root / name / LOG).read_bytes()):
            raise BadInput(
                f"the head no longer has the {name} in {home.root}; move that, or fetch into another --store"
            )


if __name__ == "__main__":
    run_command(fetch)
