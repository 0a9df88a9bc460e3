"""Python code in a form that only a change of its meaning changes."""

import ast

WITHOUT_MEANING = ("kind", "type_comment", "type_ignores")


def canonical(node: object) -> str:
    """A syntax tree as text, without docstrings. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return f"[{','.join(canonical(item) for item in node if not _does_nothing(item))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = dict(ast.iter_fields(node))
    if isinstance(node, ast.JoinedStr):  # Some versions of 3.12 put empty strings between an f-string's parts.
        fields["values"] = [part for part in node.values if not (isinstance(part, ast.Constant) and part.value == "")]
    # A field that a later version adds is empty in code that does not use it.
    texts = {name: canonical(value) for name, value in fields.items() if name not in WITHOUT_MEANING}
    filled = [f"{name}={text}" for name, text in texts.items() if text not in ("None", "[]")]
    return f"{type(node).__name__}({','.join(filled)})"


def _does_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
