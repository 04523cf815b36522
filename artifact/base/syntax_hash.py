"""A hash of what some code does, which its comments, docstrings, layout, messages and progress bars leave alone."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

# What a fault says, or a bar is called, changes no number.
SPEAKING = ("progress", "warnings.warn")


@cache
def syntax_hash(file: Path) -> str:
    return hashlib.sha256("\0".join(_flat(ast.parse(file.read_bytes()))).encode(errors="backslashreplace")).hexdigest()


def _flat(node: Any) -> Iterator[str]:
    """Empty fields are left out, so that Python 3.11 and 3.12 agree."""
    if isinstance(node, ast.Constant):
        yield repr(node.value)
    elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):  # Its kind decides who catches it.
        yield from _flat(ast.Raise(node.exc.func))
    elif isinstance(node, ast.AST):
        yield f"{type(node).__name__}("
        speaks = isinstance(node, ast.Call) and _name(node.func) in SPEAKING
        for name, value in ast.iter_fields(node):
            parts = value if isinstance(value, list) else [] if value is None else [value]
            parts = [part for part in parts[speaks and name == "args" :] if not _is_idle(part, node)]
            if parts and name != "msg":
                yield name
                for part in parts:
                    yield from _flat(part)
        yield ")"
    else:
        yield repr(node)


def _name(node: ast.expr) -> str:
    return f"{_name(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _is_idle(part: Any, parent: ast.AST) -> bool:
    """Return whether it is a docstring, or an empty piece of an f-string."""
    if isinstance(part, ast.Expr):
        return isinstance(part.value, ast.Constant)
    return isinstance(parent, ast.JoinedStr) and isinstance(part, ast.Constant) and not part.value
