"""Which of this package's files a module depends on, read from its import statements without running them.

A measurement's fingerprint hashes these files, so a change to unrelated code does not make it stale.
"""

import ast
from collections.abc import Collection, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from artifact.base.paths import PACKAGE


@cache
def source_file(module: str) -> Path | None:
    """Return the file of one of this package's modules, or None for any other name."""
    package, *parts = module.split(".")
    path = PACKAGE.joinpath(*parts)
    candidates = [path / "__init__.py", path.with_name(f"{path.name}.py")] if package == PACKAGE.name else []
    return next((file for file in candidates if file.is_file()), None)


@cache
def imported_by(module: str, *, for_types: bool = False) -> frozenset[str]:
    """Return the modules of this package that a module imports directly, inside functions too.

    Imports under `if TYPE_CHECKING` count only with `for_types`.
    """

    def names(nodes: list[ast.stmt]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                for member in (f"{origin}.{alias.name}" for alias in node.names):
                    yield member if source_file(member) else origin
            elif for_types or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
                for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                    yield from names(getattr(node, block, []))

    file = source_file(module)
    package = module if file and file.name == "__init__.py" else module.rpartition(".")[0]
    return frozenset(filter(source_file, names(ast.parse(file.read_bytes()).body if file else [])))


def needed_modules(*modules: str, without: Collection[str] = ()) -> list[str]:
    """Return these modules and all that they import, directly or not. The search skips those in `without`."""
    needed, waiting = set(), [*modules]
    while waiting:
        if (module := waiting.pop()) not in needed and module not in without:
            needed.add(module)
            waiting += imported_by(module)
    return sorted(needed)


def needed_files(*modules: str, without: Collection[str] = ()) -> list[Path]:
    """Return the source files of `needed_modules`."""
    return [file for file in map(source_file, needed_modules(*modules, without=without)) if file]
