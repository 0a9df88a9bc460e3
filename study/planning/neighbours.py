"""The files that a user's sweep imports from beside it or from the working folder, found without running it."""

import ast
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from study.base.source import PACKAGES
from trainables.errors import BadInput


def neighbours(sweep: Path) -> dict[Path, Path]:
    """By their place below the folder that they are imported from. Imports inside functions count."""
    folders, found = (Path.cwd(), sweep.resolve().parent), dict[Path, Path]()
    unread = [(Path(sweep.name), sweep)]
    while unread:
        importer, source = unread.pop()
        for place, folder in product(_places(parsed(source), importer.parent.parts), folders):
            if place not in found and (folder / place).is_file():
                found[place] = folder / place
                unread.append((place, folder / place))
    return found


@contextmanager
def staged_sweep(sweep: Path) -> Iterator[Path]:
    """A folder with the sweep file and its neighbours, and nothing else of what lies beside them."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "sweep")
        for place, file in (neighbours(sweep) | {Path(sweep.name): sweep}).items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, folder / place)
        yield folder


def parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise BadInput(f"{file}, line {error.lineno}: SyntaxError: {error.msg}") from error


def _places(tree: ast.Module, package: tuple[str, ...]) -> Iterator[Path]:
    """Where each imported name, and each package above it, could lie."""
    for parts in _imported(tree, package):
        if parts[0] not in PACKAGES:
            for depth, name in enumerate(parts):
                yield from (Path(*parts[:depth], name, "__init__.py"), Path(*parts[:depth], f"{name}.py"))


def _imported(tree: ast.Module, package: tuple[str, ...]) -> Iterator[list[str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*above, *module, alias.name] for alias in node.names)
