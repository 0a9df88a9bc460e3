"""Finding the user's own modules: a sweep file, and its neighbours in its folder or in the working one."""

import ast
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from search_spaces.catalogue import USER_SWEEP
from study.base.source import PACKAGES
from trainables.errors import BadInput

DottedName = tuple[str, ...]


@dataclass(frozen=True)
class UserModule:
    name: str
    file: Path

    @classmethod
    def imported(cls, name: str) -> UserModule | None:
        """The module that this process has under `name`, if it came from a file."""
        module = sys.modules.get(name)
        # Asking a lazy module for an attribute would import it.
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        return cls(name, Path(file)) if file else None

    @property
    def place(self) -> Path:
        """Its path below the folder that it is imported from."""
        *packages, last = self.name.split(".")
        if self.file.name == "__init__.py":
            return Path(*packages, last, "__init__.py")
        return Path(*packages, f"{last}.py")

    def parse(self) -> ast.Module:
        try:
            return ast.parse(self.file.read_bytes())
        except SyntaxError as error:
            raise BadInput(f"{self.file}, line {error.lineno}: SyntaxError: {error.msg}") from error

    def origin(self, statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> DottedName:
        """The absolute name of what one of its import statements asks for."""
        if isinstance(statement, ast.Import):
            return tuple(alias.name.split("."))
        package = self.place.parent.parts
        above = package[: len(package) + 1 - statement.level] if statement.level else ()
        module = statement.module.split(".") if statement.module else []
        return (*above, *module, alias.name)


def find_modules(sweep: Path | None, known: Iterable[UserModule] = ()) -> list[UserModule]:
    """The sweep file, the `known` modules, and every neighbour that their import statements lead to.

    Nothing is run, and imports inside functions count.
    """
    folders = _folders(sweep)
    unread = [UserModule(USER_SWEEP, sweep), *known] if sweep else list(known)
    found: dict[Path, UserModule] = {}
    while unread:
        module = unread.pop(0)
        if module.place not in found:
            found[module.place] = module
            for name in _imported_names(module):
                unread += [candidate for candidate in _candidates(name, folders) if candidate.file.is_file()]
    return list(found.values())


def imported_sweep() -> Path | None:
    """The user's sweep file, if this process has run one."""
    module = UserModule.imported(USER_SWEEP)
    return module.file if module else None


def imported_neighbours() -> list[UserModule]:
    """The neighbours that this process has run, also those that no import statement names."""
    folders = _folders(imported_sweep())
    prefixes = tuple(map(str, folders))
    modules = filter(None, map(UserModule.imported, list(sys.modules)))
    nearby = [module for module in modules if str(module.file).startswith(prefixes)]
    return [module for module in nearby if module in _candidates(module.name, folders)]


@contextmanager
def staged_sweep(sweep: Path) -> Iterator[Path]:
    """A folder with the sweep file and its neighbours, and nothing else of what lies beside them."""
    _, *neighbours = find_modules(sweep)
    files = {module.place: module.file for module in neighbours} | {Path(sweep.name): sweep}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "sweep")
        for place, file in files.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, folder / place)
        yield folder


def _folders(sweep: Path | None) -> list[Path]:
    """Where neighbours lie, in the order in which Python looks."""
    return [Path.cwd(), sweep.resolve().parent] if sweep else [Path.cwd()]


def _candidates(name: str, folders: list[Path]) -> Iterator[UserModule]:
    """Each file that would be a neighbour of this name."""
    *packages, last = parts = name.split(".")
    if parts[0] not in PACKAGES:
        for folder in folders:
            yield UserModule(name, folder.joinpath(*packages, last, "__init__.py"))
            yield UserModule(name, folder.joinpath(*packages, f"{last}.py"))


def _imported_names(module: UserModule) -> Iterator[str]:
    """Each name that the module imports, and each package above such a name."""
    for node in ast.walk(module.parse()):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                origin = module.origin(node, alias)
                yield from (".".join(origin[: depth + 1]) for depth in range(len(origin)))
