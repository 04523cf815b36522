"""Means with bootstrap intervals, and the ways in which the follow-up's exhibits show them."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Panel, Source
from artifact.study.keys import Axis, Key, Pattern, select
from artifact.study.means import mean

WORDING = Axis("wording")


def rows_of(source: Source, prefix: str) -> pd.DataFrame:
    """Return the rows of all the tables whose names begin with this prefix."""
    tables = [source[name] for name in source.tables if name.startswith(prefix)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def averaged(key: Key, kind: str, values: pd.Series, rows: pd.DataFrame, source: Source, weights: Any = None) -> Cell:
    """Return a mean with its interval. The bootstrap draws a list's wordings and formats as one sample."""
    lists = rows.filter(["word", "n", "target_n", "text"]).astype(str).to_numpy()
    return mean(key, kind, values, rows.assign(prompt=[*map("/".join, lists)]), source, weights)


def accuracy(key: Key, rows: pd.DataFrame, source: Source) -> Cell:
    """Return the percentage of rows whose answer is the right count."""
    return averaged(key, "accuracy", 100 * (rows["answer"] == rows["n"]), rows, source)


def bounds(cell: Cell) -> tuple[float, float]:
    """Return a cell's interval, or its value twice if it has none."""
    return (cell.value, cell.value) if cell.low is None or cell.high is None else (cell.low, cell.high)


def with_interval(panel: Panel, *key: str, form: str = ".2f") -> str:
    """Return a cell as text, such as `0.81 (0.75 to 0.86)`."""
    cell = panel.by_key.get(key)
    interval = f" ({cell.low:z{form}} to {cell.high:z{form}})" if cell and cell.low is not None else ""
    return panel.text(key, form) + interval


def band(ax: Any, panel: Panel, pattern: Pattern, **look: Any) -> None:
    """Draw a curve with its intervals."""
    (line,) = ax.plot(*plots.measured(panel, pattern), **{"marker": "o", **look})
    cells = {x: panel.by_key[key] for x, key in select(panel.by_key, pattern).items()}
    if known := [(x, cell.low, cell.high) for x, cell in cells.items() if cell.low is not None]:
        ax.fill_between(*zip(*known, strict=True), color=line.get_color(), alpha=0.15, lw=0)


def dots(ax: Any, panel: Panel, keys: Iterable[Key], offset: float = 0, **look: Any) -> None:
    """Draw one cell in each row with its interval, from the top down."""
    for row, cell in enumerate(panel.by_key.get(key) for key in keys):
        if cell and cell.value is not None:
            ax.plot(bounds(cell), [offset - row] * 2, color=look["color"], lw=0.9)
            ax.plot(cell.value, offset - row, **{"marker": "o", "ms": 4, "ls": "", **look})
