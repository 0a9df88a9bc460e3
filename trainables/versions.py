"""The software that a process runs."""

import ast
import platform
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from trainables.data.source import data_folder
from trainables.files import write_atomically
from trainables.syntax import canonical

DIGEST_LENGTH = 12


@cache
def code_version() -> str:
    """A digest of the code that trains and scores."""
    return code_digest(Path(__file__).parent)


def code_digest(folder: Path) -> str:
    """A digest of the Python files below `folder`, which their comments, docstrings and layout do not change."""
    sources = [file.read_bytes() for file in sorted(folder.rglob("*.py"))]
    # Parsing would slow the start of every process, so the answer is kept under a digest of the bytes.
    kept = data_folder() / "code-versions" / sha256(b"\0".join(sources)).hexdigest()
    with suppress(OSError, ValueError):
        if len(digest := kept.read_text()) == DIGEST_LENGTH:
            return digest
    code = canonical([ast.parse(source) for source in sources])
    digest = sha256(code.encode()).hexdigest()[:DIGEST_LENGTH]
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(kept, digest.encode())
    return digest


def versions(*packages: str) -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def training_software() -> dict[str, str]:
    """What must be the same on every node. A build's suffix, such as +cpu, may differ; Ray checks Python and itself."""
    return {"code": code_version(), "torch": version("torch").partition("+")[0]}
