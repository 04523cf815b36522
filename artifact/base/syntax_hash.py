"""A hash of what a source file does. It ignores comments, docstrings, layout, messages and progress titles.

Fingerprints use it, so that rewording or reformatting code does not make a measurement stale.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

# The first argument of these calls is only shown to the user, so it cannot change a number.
MESSAGE_CALLS = ("progress", "warnings.warn")


@cache
def syntax_hash(file: Path) -> str:
    """Return the SHA-256 of a Python file's syntax tree."""
    flat = "\0".join(_flatten(ast.parse(file.read_bytes())))
    return hashlib.sha256(flat.encode(errors="backslashreplace")).hexdigest()


def _flatten(node: Any) -> Iterator[str]:
    """Yield a syntax tree as strings. Empty fields are left out, so that Python 3.11 and 3.12 agree."""
    if isinstance(node, ast.Constant):
        yield repr(node.value)
    elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):  # Only its class counts, not its message.
        yield from _flatten(ast.Raise(node.exc.func))
    elif isinstance(node, ast.AST):
        yield f"{type(node).__name__}("
        has_message = isinstance(node, ast.Call) and _name(node.func) in MESSAGE_CALLS
        for name, value in ast.iter_fields(node):
            parts = value if isinstance(value, list) else [] if value is None else [value]
            parts = [part for part in parts[has_message and name == "args" :] if not _has_no_effect(part, node)]
            if parts and name != "msg":
                yield name
                for part in parts:
                    yield from _flatten(part)
        yield ")"
    else:
        yield repr(node)


def _name(node: ast.expr) -> str:
    return f"{_name(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _has_no_effect(part: Any, parent: ast.AST) -> bool:
    """Return whether a node is a docstring, or an empty piece of an f-string."""
    if isinstance(part, ast.Expr):
        return isinstance(part.value, ast.Constant)
    return isinstance(parent, ast.JoinedStr) and isinstance(part, ast.Constant) and not part.value
