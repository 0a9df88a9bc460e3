"""The code of a user's methods: what a study's definition must cover, and what workers cannot import for themselves."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from types import ModuleType

from study.planning.neighbours import UserModule, find_modules, imported_neighbours, imported_sweep
from study.planning.side_effects import SideEffects
from study.planning.statements import Program, Statement, dotted_name
from trainables.errors import BadInput
from trainables.method import Method
from trainables.syntax import canonical

REFLECTION = {
    ("builtins", "__import__"),
    ("builtins", "eval"),
    ("builtins", "exec"),
    ("builtins", "globals"),
    ("importlib", "import_module"),
    ("sys", "modules"),
}
"""Code that uses one of these can reach a value without naming it."""


def method_digest(methods: Iterable[type[Method]]) -> str | None:
    """A digest of the user's code that `methods` run, or None where all are built in.

    It covers their classes, every statement with a side effect, and whatever these name or are edited by, in any of
    the user's modules. Comments, docstrings, layout and what only the sweep uses are left out.
    """
    classes = _user_classes(methods)
    if not classes:
        return None
    covered = _statements_run_by(classes, Program(_modules_of(classes)))
    imports = {f"{statement.module.name} {statement.imports}" for statement in covered if statement.is_import}
    code = [f"{statement.module.name} {canonical(statement.node)}" for statement in covered if not statement.is_import]
    return sha256("\n".join([*sorted(imports), *code]).encode()).hexdigest()[:12]


def user_modules(methods: Iterable[type[Method]]) -> list[ModuleType]:
    """The user's modules that this process has imported. There are none where all `methods` are built in."""
    modules = _modules_of(_user_classes(methods))
    return [sys.modules[module.name] for module in modules if UserModule.imported(module.name)]


@contextmanager
def refusing_errors_of(method: type[Method]) -> Iterator[None]:
    """Turn what a user's `Config` or `check` raises, an exit too, into a refusal."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, BadInput) or method.is_built_in():
            raise
        raise BadInput(f"the method {method.name} refuses its parameters: {type(error).__name__}: {error}") from error


def _user_classes(methods: Iterable[type[Method]]) -> list[type[Method]]:
    return [cls for method in methods for cls in method.__mro__ if issubclass(cls, Method) and not cls.is_built_in()]


def _modules_of(classes: list[type[Method]]) -> list[UserModule]:
    """The modules that define `classes`, wherever they lie, and the sweep file with its neighbours."""
    if not classes:
        return []
    defining = filter(None, (UserModule.imported(cls.__module__) for cls in classes))
    found = find_modules(imported_sweep(), [*defining, *imported_neighbours()])
    # A neighbour that has a library's name is not what an import of that name gives.
    return [module for module in found if UserModule.imported(module.name) in (None, module)]


def _statements_run_by(classes: list[type[Method]], program: Program) -> list[Statement]:
    effects = SideEffects(program)
    sweeps = {statement: _arguments_of_sweep(statement, program) for statement in program.statements}
    # A sweep's argument may call a factory of methods, and then counts without the other arguments.
    candidates = [part for statement, arguments in sweeps.items() for part in arguments or [statement]]
    edited_by = {statement: effects.edited_by(statement) for statement in candidates}

    reached = set(filter(effects.has_any, candidates))
    for cls in classes:
        reached.update(program.binding(cls.__module__, cls.__qualname__.partition(".")[0]))
    covered: set[Statement] = set()
    while new := reached - covered:
        covered |= new
        for sources in [program.sources(statement, name) for statement in new for name in statement.reads]:
            reached |= sources.statements
            if any(origin[:2] in REFLECTION for origin in sources.libraries):
                reached.update(statement for statement in program.statements if not sweeps[statement])
        reached.update(statement for statement in candidates if edited_by[statement] & covered)
    in_order = [part for statement, arguments in sweeps.items() for part in (statement, *arguments)]
    return [statement for statement in in_order if statement in covered and canonical([statement.node]) != "[]"]


def _arguments_of_sweep(statement: Statement, program: Program) -> list[Statement]:
    """Each argument of `sweep = Sweep(...)` as a statement of its own. Any other statement has none."""
    node = statement.node
    if not (isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call)):
        return []
    name = dotted_name(node.value.func)
    origins = program.sources(statement, name).libraries if name else set()
    if not any((origin[0], origin[-1]) == ("search_spaces", "Sweep") for origin in origins):
        return []
    return [Statement(statement.module, keyword) for keyword in node.value.keywords]
