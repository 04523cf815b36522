"""What the follow-up's exhibits share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Panel, Source
from artifact.study.means import mean


def rows_of(source: Source, prefix: str) -> pd.DataFrame:
    """Return the rows of all the tables whose names begin so."""
    found = [source[name] for name in source.tables if name.startswith(prefix)]
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame()


def prompts_of(rows: pd.DataFrame) -> pd.Series:
    return rows[[name for name in ("word", "n", "target_n", "text") if name in rows]].astype(str).agg("/".join, axis=1)


def averaged(name: str, kind: str, values: pd.Series, rows: pd.DataFrame, source: Source, weights: Any = None) -> Cell:
    """A list's other wordings and formats are no new evidence, so the bootstrap draws them together."""
    found = mean(name, kind, values, prompts_of(rows), source.params.statistics, weights)
    return replace(found, rows=frozenset(rows["row"]))


def bounds(cell: Cell) -> tuple[float, float]:
    return (cell.value, cell.value) if cell.low is None or cell.high is None else (cell.low, cell.high)


def with_interval(panel: Panel, name: str, form: str = ".2f") -> str:
    cell = panel.cells.get(name)
    return panel.text(name, form) + (
        f" ({cell.low:z{form}} to {cell.high:z{form}})" if cell and cell.low is not None else ""
    )


def band(ax: Any, panel: Panel, pattern: str, **look: Any) -> None:
    """Draw a curve with its intervals."""
    x, y = plots.measured(panel, pattern)
    cells = [panel.cells[pattern.replace("#", str(each))] for each in x]
    (line,) = ax.plot(x, y, **{"marker": "o", **look})
    if known := [(at, cell.low, cell.high) for at, cell in zip(x, cells, strict=True) if cell.low is not None]:
        ax.fill_between(*zip(*known, strict=True), color=line.get_color(), alpha=0.15, lw=0)


def dots(ax: Any, panel: Panel, names: Iterable[str], offset: float = 0, **look: Any) -> None:
    """Draw one cell a row with its interval, from the top down."""
    for row, cell in enumerate(map(panel.cells.get, names)):
        if cell and cell.value is not None:
            ax.plot(bounds(cell), [offset - row] * 2, color=look["color"], lw=0.9)
            ax.plot(cell.value, offset - row, **{"marker": "o", "ms": 4, "ls": "", **look})
