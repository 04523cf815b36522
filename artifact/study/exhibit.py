"""An exhibit is one declaration: what it reads, which cells it derives, and how it is laid out or drawn."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any

import pandas as pd

from artifact.base.near_ties import Value, to_text
from artifact.study.cells import Cell
from artifact.study.keys import Axis, Key, as_key, select
from artifact.study.params import Params, Profile

NUMBERED = {"s": "Summary table", "t": "Table", "f": "Figure"}


@dataclass(frozen=True)
class Source:
    """One stored measurement: a model's tables from one stage in one precision."""

    tables: Mapping[str, pd.DataFrame]  # In each, the column `row` holds the table's name and the row's index.
    params: Params
    model: str
    seed: int | None = None

    def __contains__(self, table: str) -> bool:
        return table in self.tables

    def __getitem__(self, table: str) -> pd.DataFrame:
        rows = self.tables[table]
        return rows if self.seed is None else rows[rows["seed"] == self.seed]

    def rows(self, table: str) -> Iterable[Any]:
        """Return a table's rows as named tuples. There are none if this measurement lacks the table."""
        return self[table].itertuples() if table in self else ()

    @property
    def layers(self) -> int:
        return self.params.models[self.model].layers


Derive = Callable[[Source], Iterable[Cell]]


def per_seed(table: str) -> Callable[[Derive], Derive]:
    """Derive the cells anew for each seed that this table holds."""

    def decorate(derive: Derive) -> Derive:
        @wraps(derive)
        def each(source: Source) -> Iterator[Cell]:
            for seed in source[table]["seed"].unique().tolist():
                yield from (replace(cell, seed=seed) for cell in derive(replace(source, seed=seed)))

        return each

    return decorate


def together(*derivations: Derive) -> Derive:
    """Return a function that derives the cells of each of these in turn."""

    def each(source: Source) -> Iterator[Cell]:
        for derive in derivations:
            yield from (replace(cell, function=cell.function or derive) for cell in derive(source))

    return each


@dataclass(frozen=True)
class Panel:
    """One model in one precision, as a table or a figure sees it. `cells` are those of the first seed."""

    model: str
    name: str
    dtype: str
    layers: int
    by_key: Mapping[Key, Cell]
    all_seeds: Sequence[Cell]
    published: Mapping[Key, Value]  # The paper's values: of this model, or else of one that the paper shows here.
    expected_layers: int  # Of the model that they are of.
    expected_from: str  # What to call them.
    sources: Mapping[str, Source]

    def __contains__(self, key: Key | str) -> bool:
        return as_key(key) in self.by_key

    def __getitem__(self, key: Key | str) -> Any:
        """Return a cell's value, as in `panel["writer", "layer"]`."""
        return self.by_key[as_key(key)].value

    def cell(self, *key: str) -> Cell | None:
        """Return a whole cell, with its interval and sample size, or None if the panel lacks it."""
        return self.by_key.get(as_key(key))

    @property
    def measured(self) -> dict[Key, Any]:
        """Each cell's value, in the same form as `published`."""
        return {key: cell.value for key, cell in self.by_key.items()}

    def along(self, *pattern: str | Axis) -> list[Any]:
        """Return the values that a pattern's axes take in this panel, such as the layers for `(LAYER, "r2")`."""
        return list(select(self.by_key, pattern))

    def text(self, key: Key | str, form: str = "") -> str:
        """Return a cell's value for a table, with a number in this format. A missing cell is a dash."""
        if key not in self:
            return "–"
        return format(self[key], f"z{form}") if form and isinstance(self[key], int | float) else to_text(self[key])

    def spread(self, key: Key | str, form: str = ".2f") -> str:
        """Return a mean ± its standard deviation over the samples."""
        sd = self.by_key[as_key(key)].sd if key in self else None
        return self.text(key, form) + ("" if sd is None else f" ± {sd:{form}}")

    @cached_property
    def cells(self) -> dict[str, Cell]:  # DOTTED
        return {cell.name: cell for cell in self.by_key.values()}

    @cached_property
    def expected(self) -> dict[str, Value]:  # DOTTED
        return {".".join(key): value for key, value in self.published.items()}

    @property
    def values(self) -> dict[str, Any]:  # DOTTED
        return {name: cell.value for name, cell in self.cells.items()}

    def parts(self, index: int, prefix: str = "") -> list[str]:  # DOTTED
        """The distinct values of one dotted part of the cells' names, in order."""
        return list(dict.fromkeys(name.split(".")[index] for name in self.cells if name.startswith(prefix)))


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class View:
    params: Params
    panels: Sequence[Panel]
    expected_from: str  # What to call the overlaid values.

    def table(self, header: Sequence[str], rows: Callable[[Panel], Iterable[Sequence[Any]]]) -> Table:
        """Each panel's rows, led by its model, and by its precision if there are several."""
        if len({panel.dtype for panel in self.panels}) > 1:
            body = [[panel.name, panel.dtype, *row] for panel in self.panels for row in rows(panel)]
            return Table(["Model", "Precision", *header], body)
        return Table(["Model", *header], [[panel.name, *row] for panel in self.panels for row in rows(panel)])


@dataclass(frozen=True)
class Exhibit:
    id: str
    caption: str
    reads: Mapping[str, Derive]  # By the name of an experiment.
    table: Callable[[View], Table] | None = None
    figure: Callable[[View], Any] | None = None
    paper_models: tuple[str, ...] = ()  # Those that the paper shows here, if not all that are measured.
    seeds: Callable[[Profile], list[int]] = lambda profile: profile.seeds  # Those under which its cells are due.
    rates: tuple[str, ...] = ()  # The endings of probability cells that count argmaxes, and so can nearly tie.
    supporting: str | None = None  # A pattern for the cells that are not headline cells, whatever their source.
    sequential: str | None = None  # A pattern for the cells that need attention to come before the MLP.
    ours: bool = False  # Whether no paper has it.
    featured: bool = False  # Whether the front page of the results shows its figure.
    finding: Callable[[Panel], str] | None = None  # What that page says of it.
    module: str = ""  # Where it is declared.

    @property
    def group(self) -> str:
        return self.id.split("-")[0]

    @property
    def paper(self) -> str:
        """The paper that it belongs to, or that it is a control on."""
        return self.module.split(".")[2] if self.group == "control" else self.group

    @property
    def order(self) -> tuple[int, int]:
        """Summary tables, tables and figures by number, and then the rest."""
        numbered = re.fullmatch(r".*-([stf])(\d+)", self.id)
        return (list(NUMBERED).index(numbered[1]), int(numbered[2])) if numbered else (len(NUMBERED), 0)

    @property
    def number(self) -> str:
        tail = self.id.split("-", 1)[1]
        if self.ours:
            return "Our control" if self.group == "control" else "Our own experiment"
        return f"{NUMBERED[tail[0]]} {tail[1:]}" if self.order[1] else tail.capitalize()


def cell_table(view: View) -> Table:
    """A row for each cell, for exhibits that have no shape in a paper."""

    def rows(panel: Panel) -> Iterator[list[str]]:
        for name, cell in panel.cells.items():
            interval = "" if cell.low is None else f"{cell.low:.3g} to {cell.high:.3g}"
            yield [name, panel.text(name, ".4g"), str(cell.n or ""), interval]

    table = view.table(["Quantity", "Value", "Samples", "Interval"], rows)
    sampled = any(row[-2] for row in table.rows)
    return table if sampled else Table(table.header[:-2], [row[:-2] for row in table.rows])
