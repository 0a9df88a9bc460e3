"""The user's own modules: what a study's definition must cover, and what workers cannot import for themselves."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from types import ModuleType

from search_spaces.catalogue import USER_SWEEP
from study.base.source import PACKAGES
from study.planning.neighbours import neighbours, parsed
from trainables.errors import BadInput
from trainables.method import Method


def user_modules(methods: Iterable[type[Method]]) -> list[ModuleType]:
    """Those that define a method or a parent of one, and those from the sweep's folder or the working one."""
    classes = [c for method in methods for c in method.__mro__ if issubclass(c, Method) and not c.is_built_in()]
    names = {c.__module__ for c in classes}
    if not names:
        return []
    folders = {Path.cwd(), *([_file(sys.modules[USER_SWEEP]).parent] if USER_SWEEP in sys.modules else [])}
    names |= {name for name, module in sys.modules.copy().items() if _comes_from(folders, name, module)}
    return [sys.modules[name] for name in sorted(names)]


def source_digest(modules: list[ModuleType]) -> str:
    """Of the code alone: comments, layout and the `Sweep(...)` statement, whose axis may grow, are left out."""
    statements = [ast.unparse(node) for file in _files(modules) for node in parsed(file).body]
    code = [text for text in statements if "Sweep(" not in text.partition("\n")[0]]
    return sha256("\n".join(code).encode()).hexdigest()[:12]


def whole_digest(methods: Iterable[type[Method]]) -> str:
    """Of every statement in the user's files, for keying what was computed with their methods."""
    code = [ast.dump(parsed(file)) for file in _files(user_modules(methods))]
    return sha256("\n".join(code).encode()).hexdigest()[:12]


@contextmanager
def refusing_errors_of(method: type[Method]) -> Iterator[None]:
    """Turn what a user's `Config` or `check` raises, an exit too, into a refusal."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, BadInput) or method.is_built_in():
            raise
        raise BadInput(f"the method {method.name} refuses its parameters: {type(error).__name__}: {error}") from error


def _files(modules: list[ModuleType]) -> list[Path]:
    files = [_file(module) for module in modules]
    if modules and USER_SWEEP in sys.modules:  # What a function imports has not been imported yet.
        files += [file for _, file in sorted(neighbours(_file(sys.modules[USER_SWEEP])).items())]
    return list(dict.fromkeys(files))


def _comes_from(folders: set[Path], name: str, module: object) -> bool:
    if not isinstance(module, ModuleType) or name.partition(".")[0] in PACKAGES:
        return False
    file, parts = _file(module), name.split(".")
    if file.name == "__init__.py":
        parts.append("__init__")
    return file.suffix == ".py" and any(file == folder.joinpath(*parts).with_suffix(".py") for folder in folders)


def _file(module: ModuleType) -> Path:
    return Path(vars(module).get("__file__") or "")  # Asking a lazy module for an attribute would import it.
