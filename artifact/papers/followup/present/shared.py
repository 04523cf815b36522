"""Means with bootstrap intervals, and the ways in which the follow-up's exhibits show them.

Lists of one word are not independent, so every interval resamples whole words. That of a percentage is also at least as
wide as Wilson's.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from scipy.stats import binomtest

from artifact.papers.followup.formats import EARLIER
from artifact.papers.followup.params import COUNTS
from artifact.study import means, plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Panel, Source, View, cell_table
from artifact.study.keys import Key, Pattern, as_key, select

CHANCE = 100 / len(COUNTS)  # The accuracy of any constant answer, in percent.
FROM_EARLIER = "These values are from an earlier release's experiment, so they are only listed."


def by_suffix(source: Source, prefix: str) -> dict[str, pd.DataFrame]:
    """Return the tables whose names begin with this prefix, by the rest of their names."""
    return {name.removeprefix(prefix): source[name] for name in source.tables if name.startswith(prefix)}


def is_right(rows: pd.DataFrame) -> pd.Series:
    """Return whether each row's greedy answer is its wanted count."""
    return rows["value"] == rows["count"].astype(str)


def averaged(key: Key, kind: str, values: pd.Series, rows: pd.DataFrame, source: Source, weights: Any = None) -> Cell:
    """Return a mean with its interval. Rows without a word are resampled by their text, or else one by one."""
    units = rows.reindex(columns=["word", "text"]).bfill(axis=1)["word"].fillna(rows["row"])
    return means.mean(key, kind, values, rows.assign(prompt=units), source, weights)


def accuracy(key: Key, rows: pd.DataFrame, source: Source) -> Cell:
    """Return the percentage of rows whose greedy answer is the wanted count."""
    return _at_least_wilson(means.accuracy(key, rows.assign(prompt=rows["word"]), source), source)


def rate(key: Key, hits: pd.Series, rows: pd.DataFrame, source: Source) -> Cell:
    """Return the percentage of rows that are hits."""
    return _at_least_wilson(averaged(key, "accuracy", 100 * hits, rows, source), source)


def _at_least_wilson(made: Cell, source: Source) -> Cell:
    """Widen a percentage's interval to Wilson's, because the bootstrap has no width where all the words agree."""
    test = binomtest(round(made.value * (n := made.n or 0) / 100), n)
    wilson, (low, high) = test.proportion_ci(source.params.statistics.confidence, "wilson"), bounds(made)
    return replace(made, low=min(low, 100 * float(wilson.low)), high=max(high, 100 * float(wilson.high)))


def scores(key: Key, rows: pd.DataFrame, source: Source) -> Iterator[Cell]:
    """Yield the accuracy of the greedy answers, and the mean probability of the wanted count."""
    yield accuracy((*key, "accuracy"), rows, source)
    if rows["p"].notna().all():
        yield averaged((*key, "p"), "probability", rows["p"], rows, source)


def mean_answer(key: Key, rows: pd.DataFrame, source: Source) -> Cell:
    """Return the mean of the greedy answers that are numbers."""
    numbers = pd.to_numeric(rows["value"], errors="coerce").dropna()
    made = averaged(key, "count", numbers, rows.loc[numbers.index], source)
    return replace(made, rows=frozenset(rows["row"]))


def bounds(cell: Cell) -> tuple[float, float]:
    """Return a cell's interval, or its value twice if it has none."""
    return (cell.value, cell.value) if cell.low is None or cell.high is None else (cell.low, cell.high)


def with_interval(panel: Panel, *key: str, form: str = ".0f") -> str:
    """Return a cell as text, such as `81 (75 to 86)`."""
    cell = panel.by_key.get(as_key(key))
    interval = f" ({cell.low:z{form}} to {cell.high:z{form}})" if cell and cell.low is not None else ""
    return panel.text(key, form) + interval


def percent(panel: Panel, *key: str) -> str:
    """Return an accuracy for a sentence, such as `81 %`, with a space at which a line does not break."""
    return f"{panel.text((*key, 'accuracy'), '.0f')}\N{NO-BREAK SPACE}%"


def accuracy_row(panel: Panel, label: str, *key: str) -> Iterator[list[str]]:
    """Yield a table's row for an accuracy, if it was measured: its label, value, sample size and mean probability."""
    if cell := panel.by_key.get(as_key((*key, "accuracy"))):
        yield [label, f"{with_interval(panel, *cell.key)} %", str(cell.n or ""), panel.text((*key, "p"), ".2f")]


def band(ax: Any, panel: Panel, pattern: Pattern, **look: Any) -> None:
    """Draw a curve with its intervals."""
    (line,) = ax.plot(*plots.measured(panel, pattern), **{"marker": "o", **look})
    cells = {x: panel.by_key[key] for x, key in select(panel.by_key, pattern).items()}
    if known := [(x, cell.low, cell.high) for x, cell in cells.items() if cell.low is not None]:
        ax.fill_between(*zip(*known, strict=True), color=line.get_color(), alpha=0.15, lw=0)


def percent_bars(ax: Any, panel: Panel, bars: Mapping[str, tuple[Key, str]]) -> None:
    """Draw a horizontal bar with its interval for each measured cell. `bars` has their keys and colours by label."""
    shown = {label: (panel.by_key[key], colour) for label, (key, colour) in bars.items() if key in panel}
    for row, (cell, colour) in enumerate(shown.values()):
        ax.barh(row, cell.value, color=colour, height=0.7)
        ax.plot(bounds(cell), [row, row], color="black", lw=0.8)
        ax.text(bounds(cell)[1] + 2, row, f"{cell.value:.0f}", va="center", in_layout=False)
    ax.set_yticks(range(len(shown)), shown)
    ax.set(xlim=(0, 112), xticks=range(0, 101, 25), ylim=(len(shown) - 0.4, -0.6))


def model_rows(*draws: Callable[[Any, Panel], None], size: tuple[float, float]) -> Callable[[View], Any]:
    """Return a function that draws a row of these plots for each model."""

    def draw_all(view: View) -> Any:
        figure, axes = plots.grid(len(draws) * len(view.panels), columns=len(draws), size=size)
        for index, ax in enumerate(axes):
            draws[index % len(draws)](ax, view.panels[index // len(draws)])
        return figure

    return draw_all


def earlier_cells(source: Source) -> Iterator[Cell]:
    """Yield the means of a measurement in format 3, which `formats.py` has reduced to their samples."""
    for (name, kind), rows in source[EARLIER].groupby(["cell", "kind"], sort=False):
        yield averaged(as_key(name), kind, rows["value"], rows, source, rows["weight"])


def reading_format_3(exhibit: Any, always_has: Key) -> Exhibit:
    """Let an exhibit also list measurements of format 3. Their panels are those that lack the cell `always_has`."""
    ((experiment, derive),), chart = exhibit.reads.items(), exhibit.figure

    def is_current(view: View) -> bool:
        return all(always_has in panel for panel in view.panels)

    def cells(source: Source) -> Iterator[Cell]:
        return (earlier_cells if EARLIER in source else derive)(source)

    only_a_note = model_rows(lambda ax, _: plots.say(ax, FROM_EARLIER), size=(4, 1.5))
    return replace(
        exhibit,
        reads={experiment: cells},
        table=lambda view: (exhibit.table if is_current(view) else cell_table)(view),
        figure=replace(chart, draw=lambda view: (chart.draw if is_current(view) else only_a_note)(view)),
        finding=lambda panel: exhibit.finding(panel) if always_has in panel else FROM_EARLIER,
    )
