"""A study's `figures` folder, where users keep files too. A file is ours only while it holds what we wrote."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from study.base.console import say
from study.base.digests import file_digest
from trainables.files import write_atomically

FIGURES = "figures"
ANSWER = "answer.png"
WRITTEN = ".figures.json"
"""Lists the name and the digest of each file that we wrote."""


def write_figures(folder: Path, report: Path, render: Callable[[bool], dict[str, bytes]], pdf: bool) -> None:
    """Replace our figures with those that `render` gives. It is asked for PDFs if `pdf`, or if ours are there."""
    (folder / FIGURES).mkdir(exist_ok=True)
    with FileLock(folder / ".figures.lock"):  # study.report may run beside a launch
        ours = our_figures(folder)
        if ours is None:
            ours = _recognised(folder / FIGURES, report)
        files = render(pdf or any(name.endswith(".pdf") for name in ours))
        for name, content in list(files.items()):
            path = folder / FIGURES / name
            if name not in ours and path.exists() and file_digest(path) != sha256(content).hexdigest():
                say(f"{path} has been changed, so it is kept. Move or delete it to have it drawn again.")
                del files[name]

        # Old and new contents are both on record meanwhile, so that a crash disowns no file.
        new = {name: sha256(content).hexdigest() for name, content in files.items()}
        _record(folder, [*ours.items(), *new.items()])
        for name in ours.keys() - files.keys():
            (folder / FIGURES / name).unlink(missing_ok=True)
        for name, content in files.items():
            write_atomically(folder / FIGURES / name, content)
        _record(folder, new.items())


def our_figures(folder: Path) -> dict[str, str] | None:
    """The digest of each file that is still as we wrote it, or None if there is no record."""
    try:
        written = {(name, digest) for name, digest in json.loads((folder / WRITTEN).read_bytes())}
    except OSError, ValueError, TypeError:
        return None
    return {name: digest for name, digest in written if file_digest(folder / FIGURES / name) == digest}


def _record(folder: Path, digests: Iterable[tuple[str, str]]) -> None:
    write_atomically(folder / WRITTEN, json.dumps(list(digests)).encode())


def _recognised(figures: Path, report: Path) -> dict[str, str]:
    """With no record, as in the first release's stores, ours are those in the report, and their PDFs and PNG."""
    page = report.read_bytes() if report.is_file() else b""
    svgs = [svg for svg in figures.glob("*.svg") if svg.is_file() and b',%s"' % b64encode(svg.read_bytes()) in page]
    others = [figures / ANSWER, *(svg.with_suffix(".pdf") for svg in svgs)]
    drawn = [path for path in others if path.is_file() and b"Matplotlib" in path.read_bytes()]
    return {path.name: sha256(path.read_bytes()).hexdigest() for path in [*svgs, *drawn]}
