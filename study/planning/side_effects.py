"""What a top-level statement may do besides binding names. Where that is in doubt, it is taken to do something."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property

from study.planning.statements import Comprehension, Function, Program, Statement, dotted_name, global_names

TAKING_METHODS = {"pop", "popitem", "setdefault"}
EDITING_METHODS = TAKING_METHODS | {"add", "append", "clear", "extend", "insert", "remove", "reverse", "sort", "update"}
NEW_VALUES = ast.List | ast.Dict | ast.Set | ast.Tuple | ast.Constant | ast.BinOp | Comprehension
COPYING_CALLS = {"list", "dict", "set", "sorted", "copy", "deepcopy", "tolist"}
HARMLESS_LIBRARIES = {"builtins", "dataclasses", "functools", "math", "numpy", "optuna", "search_spaces"}
"""A call of theirs whose result is kept changes nothing else."""
ACTING_CALLS = {"setattr", "delattr", "exec", "new_class"}


class SideEffects:
    def __init__(self, program: Program) -> None:
        self.program = program

    def edited_by(self, statement: Statement) -> set[Statement]:
        """The statements that make the lists, dicts and sets which `statement` edits in place."""
        names = map(dotted_name, _edited(_run_on_import(statement.node)))
        return {maker for name in names if name for maker in self.program.sources(statement, name).definitions}

    def has_any(self, statement: Statement) -> bool:
        """Whether it may change a library or an object, or make a class, beyond what `edited_by` shows."""
        nodes = list(_run_on_import(statement.node))
        return (
            any(_acts(node) or self._registers(statement, node) for node in nodes)
            or not all(self._is_users_container(statement, edited) for edited in _edited(nodes))
            or self._drops_a_result(statement)
            or self._calls_code_that_acts(statement, nodes, set())
        )

    def _registers(self, statement: Statement, node: ast.AST) -> bool:
        """Whether `node` defines something that a decorator, a metaclass or a parent may put away for later."""
        if isinstance(node, ast.ClassDef):
            has_metaclass = any(keyword.arg == "metaclass" for keyword in node.keywords)
            if has_metaclass or (node.bases and self._watches_subclasses):
                return True
        if isinstance(node, Function | ast.ClassDef) and node is statement.node:
            return not all(self._is_understood(statement, decorator) for decorator in node.decorator_list)
        return False

    def _drops_a_result(self, statement: Statement) -> bool:
        """Whether it is like `handle = add_hook(...)`, where nothing reads `handle`."""
        node = statement.node
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Call):
            return statement not in self._read and not self._is_understood(statement, node.value)
        return False

    def _is_understood(self, statement: Statement, call: ast.expr) -> bool:
        """Whether it calls a harmless library, or a function or class of the user's, whose code is looked into."""
        name = dotted_name(call.func if isinstance(call, ast.Call) else call)
        if not name:
            return False
        sources = self.program.sources(statement, name)
        defined_names = {getattr(definition.node, "name", None) for definition in sources.definitions}
        return defined_names <= {name[-1]} and all(origin[0] in HARMLESS_LIBRARIES for origin in sources.libraries)

    def _is_users_container(self, statement: Statement, edited: ast.expr) -> bool:
        """Whether `edited` names a container that the user's code made, and so is no other name for something."""
        if not (name := dotted_name(edited)):
            return False
        sources = self.program.sources(statement, name)
        makers = [maker.node for maker in sources.definitions]
        return not sources.libraries and name[-1] in _names_of_new_values(
            node for maker in makers for node in _run_on_import(maker)
        )

    def _calls_code_that_acts(self, statement: Statement, nodes: list[ast.AST], visited: set[Statement]) -> bool:
        for callee in self._callees(statement, nodes):
            if callee in visited:
                continue
            visited.add(callee)
            body = list(ast.walk(callee.node))
            makes_a_class = any(isinstance(node, ast.ClassDef) and node is not callee.node for node in body)
            own = {(name,) for name in _names_of_new_values(body)}
            run_when_called = set(body) - set(_run_on_import(callee.node))
            edits_others = any(dotted_name(edited) not in own for edited in _edited(run_when_called))
            if makes_a_class or edits_others or any(map(_acts, body)):
                return True
            if self._calls_code_that_acts(callee, body, visited):
                return True
        return False

    def _callees(self, statement: Statement, nodes: list[ast.AST]) -> Iterator[Statement]:
        """The user's definitions that `nodes` call, and the functions that they hand to something else to call."""
        called = {name for node in nodes if isinstance(node, ast.Call) for name in global_names(node.func)}
        for name in statement.reads & set(map(dotted_name, nodes)):
            for definition in self.program.sources(statement, name).definitions:
                if name in called or any(isinstance(node, Function) for node in _outside_classes(definition.node)):
                    yield definition

    @cached_property
    def _read(self) -> set[Statement]:
        sources = [self.program.sources(reader, name) for reader in self.program.statements for name in reader.reads]
        return {statement for source in sources for statement in source.statements}

    @cached_property
    def _watches_subclasses(self) -> bool:
        nodes = [node for statement in self.program.statements for node in ast.walk(statement.node)]
        return any(isinstance(node, Function) and node.name == "__init_subclass__" for node in nodes)


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    """`node` and all within it, but for the bodies of functions."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, Function) and child in node.body):
            yield from _run_on_import(child)


def _outside_classes(node: ast.AST) -> Iterator[ast.AST]:
    if not isinstance(node, ast.ClassDef):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _outside_classes(child)


def _acts(node: ast.AST) -> bool:
    """Whether it sets an attribute or a global, makes a class with `type`, or is a call made for its effect."""
    if isinstance(node, ast.Attribute):
        return not isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.Call):
        return _called_name(node) in ACTING_CALLS or (_called_name(node) == "type" and len(node.args) == 3)
    if isinstance(node, ast.Expr):
        if isinstance(node.value, ast.Call):
            return _called_name(node.value) != "print" and not _calls_method(node.value, EDITING_METHODS)
        return any(isinstance(part, ast.Call) for part in ast.walk(node))
    return isinstance(node, ast.Global)


def _edited(nodes: Iterable[ast.AST]) -> Iterator[ast.expr]:
    """The expressions whose values `nodes` edit in place, as `x[0] = 1`, `x += y` and `x.append(1)` edit `x`."""
    for node in nodes:
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield node.value
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target
        call, methods = (node.value, EDITING_METHODS) if isinstance(node, ast.Expr) else (node, TAKING_METHODS)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in methods:
            yield call.func.value


def _names_of_new_values(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that `nodes` bind only to values that they have just made."""
    new: list[ast.expr] = []
    augmented: list[ast.expr] = []
    stored: list[ast.Name] = []
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            stored.append(node)
        elif isinstance(node, ast.Assign) and len(node.targets) == 1 and _is_new(node.value):
            new += node.targets
        elif isinstance(node, ast.AnnAssign) and _is_new(node.value):
            new.append(node.target)
        elif isinstance(node, ast.AugAssign):
            augmented.append(node.target)
    return {name.id for name in stored if name in new} - {name.id for name in stored if name not in new + augmented}


def _is_new(value: ast.expr | None) -> bool:
    return isinstance(value, NEW_VALUES) or (isinstance(value, ast.Call) and _called_name(value) in COPYING_CALLS)


def _called_name(call: ast.Call) -> str | None:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", None)


def _calls_method(call: ast.Call, methods: set[str]) -> bool:
    return isinstance(call.func, ast.Attribute) and call.func.attr in methods
