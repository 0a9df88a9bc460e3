"""This package's source, for sending to other machines."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("study", "search_spaces", "trainables")
COMMIT = "study/COMMIT"
"""The file in which a staged copy names the commit that it was made from."""


@contextmanager
def staged_code() -> Iterator[Path]:
    """A folder with the three packages and nothing else of what lies beside them."""
    with tempfile.TemporaryDirectory() as folder:
        for package in PACKAGES:
            shutil.copytree(ROOT / package, Path(folder, package), ignore=shutil.ignore_patterns("__pycache__"))
        Path(folder, COMMIT).write_text(commit())
        yield Path(folder)


def commit() -> str:
    """The commit of this code: that of a staged copy, that of a checkout, or the one that pip installed from."""
    with suppress(OSError, KeyError, subprocess.CalledProcessError, PackageNotFoundError):
        if (ROOT / COMMIT).exists():
            return (ROOT / COMMIT).read_text()
        if (ROOT / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()
        return json.loads(distribution("robust-study").read_text("direct_url.json") or "{}")["vcs_info"]["commit_id"]
    return "unknown"
