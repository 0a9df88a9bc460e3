"""The digest of a user's code that studies of format 1 hold. It recognises unchanged code, so it must never change."""

import ast
from collections.abc import Iterable
from hashlib import sha256

from study.planning.neighbours import UserModule, find_modules, imported_neighbours, imported_sweep
from trainables.method import Method


def format_1_digest(methods: Iterable[type[Method]]) -> str | None:
    """Covers every top-level statement but those with `Sweep(` in their first line. None where all are built in."""
    classes = [cls for method in methods for cls in method.__mro__ if issubclass(cls, Method)]
    defining = [UserModule.imported(cls.__module__) for cls in classes if not cls.is_built_in()]
    if not defining:
        return None
    modules = sorted(filter(None, [*defining, *imported_neighbours()]), key=lambda module: module.name)
    if sweep := imported_sweep():
        _, *neighbours = find_modules(sweep)
        modules += sorted(neighbours, key=lambda module: module.place)
    by_file = {module.file: module for module in modules}
    statements = [ast.unparse(node) for module in by_file.values() for node in module.parse().body]
    code = [text for text in statements if "Sweep(" not in text.partition("\n")[0]]
    return sha256("\n".join(code).encode()).hexdigest()[:12]
