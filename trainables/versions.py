"""The software that a process runs."""

import platform
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path


@cache
def code_version() -> str:
    """A digest of the code that trains and scores."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def versions(*packages: str) -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def training_software() -> dict[str, str]:
    """What must be the same on every node. A build's suffix, such as +cpu, may differ; Ray checks Python and itself."""
    return {"code": code_version(), "torch": version("torch").partition("+")[0]}
