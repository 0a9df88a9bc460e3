"""Finding a sweep by its name or path."""

import ast
import sys
import traceback
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from search_spaces.sweep import Sweep
from trainables.errors import BadInput, unknown

BUILT_IN = {
    path.stem: path for kind in ("sweep", "compare") for path in sorted(Path(__file__).parent.glob(f"{kind}_*.py"))
}
USER_SWEEP = "user_sweep"
"""The name that a user's file is imported under."""


def questions() -> dict[str, str]:
    """Each built-in sweep's question, read from its source because importing it would import torch."""
    return {
        name: ast.literal_eval(node.value)
        for name, path in BUILT_IN.items()
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.keyword) and node.arg == "question"
    }


def find_sweep(name_or_path: str) -> tuple[str, Sweep]:
    """The name and definition of a built-in sweep, or of the one sweep in a Python file."""
    if name_or_path in BUILT_IN:
        return name_or_path, getattr(import_module(f"search_spaces.{name_or_path}"), name_or_path)
    path = sweep_file(name_or_path)
    sweeps = [value for value in vars(_import_file(path)).values() if isinstance(value, Sweep)]
    if len(sweeps) != 1:
        raise BadInput(f"{path} must define exactly one Sweep, not {len(sweeps)}")
    return path.stem, sweeps[0]


def sweep_file(typed: str) -> Path:
    if (path := Path(typed).expanduser()).suffix != ".py" or not path.is_file():
        raise unknown("sweep or sweep file", typed, BUILT_IN)
    return path


def _import_file(path: Path) -> ModuleType:
    spec = spec_from_file_location(USER_SWEEP, path.resolve())
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # last, so that its neighbours hide no library
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise BadInput(f"{where}: {type(error).__name__}: {error}") from error
    return module
