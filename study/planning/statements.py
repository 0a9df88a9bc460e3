"""The top-level statements of the user's modules, and which of them each name comes from."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from study.planning.neighbours import DottedName, UserModule

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
MAIN_GUARD = "__name__ == '__main__'"


@dataclass(frozen=True, eq=False)
class Statement:
    module: UserModule
    node: ast.AST

    @cached_property
    def binds(self) -> set[str]:
        return set(_bound_names(self.node))

    @cached_property
    def reads(self) -> set[DottedName]:
        """The global names in it, with their attributes. Those in the bodies of its functions count."""
        return set(global_names(self.node))

    @cached_property
    def imports(self) -> dict[str, list[DottedName]]:
        """What each name that it imports, at any depth, stands for. The name `*` stands for a module."""
        origins = defaultdict(list)
        for node in ast.walk(self.node):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    origin = self.module.origin(node, alias)
                    if alias.name == "*":
                        origin = origin[:-1]
                    elif isinstance(node, ast.Import) and not alias.asname:
                        origin = origin[:1]
                    origins[_name_given_by(alias)].append(origin)
        return dict(origins)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)


@dataclass
class Sources:
    """Where a name's value may come from."""

    statements: set[Statement] = field(default_factory=set)
    """The user's statements that bind it, and the imports that lead to them."""
    libraries: set[DottedName] = field(default_factory=set)
    """Its absolute names outside the user's code, such as `builtins.print`."""

    @property
    def definitions(self) -> set[Statement]:
        return {statement for statement in self.statements if not statement.is_import}


class Program:
    """The user's modules, read without running them."""

    def __init__(self, modules: Iterable[UserModule]) -> None:
        self.statements: list[Statement] = []
        self._bindings: dict[str, dict[str, list[Statement]]] = {}
        for module in sorted(modules, key=lambda module: module.name):
            bindings = self._bindings.setdefault(module.name, {})
            for node in _top_level(module.parse().body):
                statement = Statement(module, node)
                self.statements.append(statement)
                for name in statement.binds:
                    bindings.setdefault(name, []).append(statement)

    def binding(self, module: str, name: str) -> list[Statement]:
        return self._bindings.get(module, {}).get(name, [])

    def sources(self, statement: Statement, name: DottedName) -> Sources:
        """Follow a name that `statement` uses through the imports of every module on its way."""
        found = Sources()
        for origin in statement.imports.get(name[0], []):
            self._follow_import(origin + name[1:], found, set())
        self._follow_name(statement.module.name, name, found, set())
        return found

    def _follow_name(self, module: str, name: DottedName, found: Sources, visited: set[tuple[str, str]]) -> None:
        if (module, name[0]) in visited:
            return
        visited = visited | {(module, name[0])}
        binding = self.binding(module, name[0])
        found.statements.update(binding)
        for statement in binding:
            for origin in statement.imports.get(name[0], []):
                self._follow_import(origin + name[1:], found, visited)
        is_builtin = not binding and hasattr(builtins, name[0])
        if is_builtin:
            found.libraries.add(("builtins", *name))
        for statement in self.binding(module, "*"):
            for origin in statement.imports["*"]:
                if ".".join(origin) in self._bindings:
                    self._follow_name(".".join(origin), name, found, visited)
                elif not binding and not is_builtin:
                    found.statements.add(statement)
                    found.libraries.add(origin + name)

    def _follow_import(self, origin: DottedName, found: Sources, visited: set[tuple[str, str]]) -> None:
        is_users = False
        for module, bindings in self._bindings.items():
            parts = tuple(module.split("."))
            if parts[: len(origin)] == origin:  # The module itself is passed around, so any of it may be used.
                names: list[DottedName] = [(name,) for name in bindings]
            elif origin[: len(parts)] == parts:
                names = [origin[len(parts) :]]
            else:
                continue
            is_users = True
            for name in names:
                self._follow_name(module, name, found, visited)
        if not is_users:
            found.libraries.add(origin)


def dotted_name(node: ast.AST) -> DottedName:
    """`a.b.c` as its parts. Any other expression gives no parts."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
        return (*owner, node.attr)
    return ()


def global_names(node: ast.AST, local: frozenset[str] = frozenset()) -> Iterator[DottedName]:
    """The dotted names that `node` reads, apart from the `local` ones and the variables of its own functions."""
    if name := dotted_name(node):
        is_assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        if name[0] not in local and not is_assigned:
            yield name
        return
    outside, inside = list(ast.iter_child_nodes(node)), list[ast.AST]()
    if isinstance(node, Function | ast.Lambda):
        inside = list(node.body) if isinstance(node.body, list) else [node.body]
        outside = [child for child in outside if child not in inside]
    elif isinstance(node, Comprehension):
        outside, inside = [node.generators[0].iter], outside
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        outside.append(ast.Name(node.target.id, ast.Load()))
    for child in outside:
        yield from global_names(child, local)
    if inside:
        parts = list(ast.walk(node))
        declared_global = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
        imported = {_name_given_by(part) for part in parts if isinstance(part, ast.alias)}
        local = (local | _variables_of(node)) - declared_global - imported
        for child in inside:
            yield from global_names(child, local)


def _variables_of(scope: ast.AST) -> set[str]:
    if isinstance(scope, Comprehension):
        return {name for loop in scope.generators for name in _bound_names(loop.target)}
    assert isinstance(scope, Function | ast.Lambda)
    parameters = {node.arg for node in ast.iter_child_nodes(scope.args) if isinstance(node, ast.arg)}
    return parameters | {name for child in ast.iter_child_nodes(scope) for name in _bound_names(child)}


def _bound_names(node: ast.AST) -> Iterator[str]:
    """The names that `node` binds or deletes in the scope that it stands in."""
    if isinstance(node, Function | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield _name_given_by(node)
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        if isinstance(node, ast.MatchAs | ast.MatchStar) and node.name:
            yield node.name
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)


def _name_given_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that importing a module runs, with an import statement for each imported name."""
    for node in body:
        if isinstance(node, ast.Import):
            yield from (ast.Import([alias]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
        elif isinstance(node, ast.If) and ast.unparse(node.test) == MAIN_GUARD:
            yield from _top_level(node.orelse)
        else:
            yield node
