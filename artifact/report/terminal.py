"""Prints lines, lists and tables. No text is interpreted as markup, because it may come from a prompt or a model."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

LOG_WIDTH = 160  # The width of tables when the output goes to a file or a pipe.


def _console(stderr: bool = False) -> Console:
    console = Console(markup=False, highlight=False, emoji=False, stderr=stderr)
    console.width = console.width if console.is_terminal else LOG_WIDTH
    return console


def say(text: str = "", stderr: bool = False) -> None:
    """Print a line without wrapping it."""
    _console(stderr).print(text, soft_wrap=True)


def facts(lines: Sequence[tuple[str, str]]) -> None:
    """Print pairs of a topic and a text, as two aligned and indented columns."""
    width = max((len(topic) for topic, _ in lines), default=0)
    for topic, text in lines:
        say(f"  {topic:{width}}  {text}")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], unbroken: Sequence[str] = ()) -> None:
    """Print a table. The columns named in `unbroken` are never wrapped."""
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        shown.add_column(name, overflow="fold", no_wrap=name in unbroken)
    for row in rows:
        shown.add_row(*map(str, row))
    say()
    _console().print(shown)


def stages(measured: int, reused: Sequence[str]) -> None:
    """Print how many stages were measured, and which reused a stored measurement."""
    say(f"Ran {measured} measuring stages. Reused {len(reused)} measurements.")
    facts([("reused", stage) for stage in reused])
