"""An exhibit is a table or figure of a paper, or one of ours. This module has the types that declare and show one.

An exhibit is made in two steps. First a `Derive` function reduces a `Source`, the stored rows of one measurement, to
cells. Then the exhibit's `table` or `figure` function gets a `View` of those cells, with a `Panel` for each model:

    def accuracy_cells(source):
        yield cell(("accuracy",), "accuracy", 100 * source["answers"]["right"].mean(), source["answers"])

    Exhibit("toy-t1", "Accuracy of each model.", {"toy": accuracy_cells}, table=cell_table)
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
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
        """The number of layers in the model."""
        return self.params.models[self.model].layers


Derive = Callable[[Source], Iterable[Cell]]
RowLabels = Mapping[Any, Sequence[Any]]  # By `Key`. Type checkers would reject a dict whose keys have a fixed length.


def together(*derivations: Derive) -> Derive:
    """Return a function that derives the cells of each of these in turn."""

    def derive_all(source: Source) -> Iterator[Cell]:
        for derive in derivations:
            yield from (replace(cell, function=cell.function or derive) for cell in derive(source))

    return derive_all


def per_seed(table: str, *derivations: Derive) -> Derive:
    """Like `together`, but run each function once for each seed in this table, on only that seed's rows."""

    def derive_all(source: Source) -> Iterator[Cell]:
        for derive, seed in product(derivations, source[table]["seed"].unique().tolist()):
            yield from (replace(cell, seed=seed, function=derive) for cell in derive(replace(source, seed=seed)))

    return derive_all


@dataclass(frozen=True)
class Panel:
    """The cells of one model in one precision, as a table or a figure reads them."""

    model: str  # Its key in params.yaml.
    name: str  # Its name as shown to readers.
    dtype: str
    layers: int
    by_key: Mapping[Key, Cell]  # The cells of the first seed.
    all_seeds: Sequence[Cell]
    published: Mapping[Key, Value]  # The paper's values for this model, or else for one that the paper shows here.
    expected_layers: int  # The number of layers in the model that the published values are for.
    expected_from: str  # The label of the published values in a figure.
    sources: Mapping[str, Source]  # By experiment. It is empty if the cells were read from a file.

    def __contains__(self, key: Key | str) -> bool:
        return as_key(key) in self.by_key

    def __getitem__(self, key: Key | str) -> Any:
        """Return a cell's value, as in `panel["writer", "layer"]`."""
        return self.by_key[as_key(key)].value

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


@dataclass(frozen=True)
class Table:
    """A table that is ready to be written. `artifact.study.tables` formats it."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class View:
    """What an exhibit's table or figure function is given: a panel for each model and precision."""

    params: Params
    panels: Sequence[Panel]
    expected_from: str  # The legend's label for the published values.
    # For an exhibit of `both_precisions`: our reference run's panels in a precision that this run lacks.
    from_reference: Sequence[Panel] = ()

    def table(self, header: Sequence[str], rows: Callable[[Panel], Iterable[Sequence[Any]]]) -> Table:
        """Return a table of every panel's rows. Each starts with the model, and the precision if there are several."""
        if len({panel.dtype for panel in self.panels}) > 1:
            body = [[panel.name, panel.dtype, *row] for panel in self.panels for row in rows(panel)]
            return Table(["Model", "Precision", *header], body)
        return Table(["Model", *header], [[panel.name, *row] for panel in self.panels for row in rows(panel)])

    def grid(
        self, header: Sequence[str], rows: RowLabels, columns: Mapping[Any, str], form: str = ".2f", spread: bool = True
    ) -> Table:
        """Return a table in which each cell's key is its row's key followed by its column's key.

        `rows` gives the labels that start each row, and `header` their headings. `columns` gives each column's heading.
        Numbers have the format `form`, and with `spread` their standard deviation. This shows the cell `first.k2.ci`:

            view.grid(["Question"], {("first",): ["Question first"]}, {("k2", "ci"): "k = 2"})
        """
        show = Panel.spread if spread else Panel.text
        return self.table(
            [*header, *columns.values()],
            lambda panel: ([*rows[row], *(show(panel, row + column, form) for column in columns)] for row in rows),
        )


@dataclass(frozen=True)
class Attachment:
    """A file for each model that is written beside an exhibit's table."""

    name: str  # `{model}` stands for the model's key.
    content: Callable[[Panel], bytes | None]  # None if the panel has no such file.


@dataclass(frozen=True)
class Exhibit:
    """The declaration of a table or figure: which measurements it reads, and how it derives and shows its cells."""

    id: str
    caption: str
    reads: Mapping[str, Derive]  # For each experiment that it reads, the function that derives cells from it.
    table: Callable[[View], Table] | None = None
    figure: Callable[[View], Any] | None = None
    paper_models: tuple[str, ...] = ()  # The models that the paper shows here, if it does not show all of them.
    seeds: Callable[[Profile], list[int]] = lambda profile: profile.seeds  # The seeds that must have its cells.
    rates: tuple[str, ...] = ()  # Name endings of the probability cells that count argmaxes, and so can have ties.
    supporting: str | None = None  # A regular expression for the names of cells that are never headline cells.
    sequential: str | None = None  # A regular expression for the names of cells that need attention before the MLP.
    retrained: str | None = None  # The same for cells that need training, which differs between machines.
    attachment: Attachment | None = None
    ours: bool = False  # Whether it is in neither paper. It is then our own, unless it has a `credit`.
    credit: str = ""  # For a control that a paper's authors designed and did not publish: a sentence that says so.
    both_precisions: bool = False  # Whether it sets bf16 beside fp32. Other figures show only one precision.
    featured: bool = False  # Whether a run's front page and report show its figure among the main results.
    finding: Callable[[Panel], str] | None = None  # Writes their sentence about one model, from its cells.
    module: str = ""  # The module that declares it.

    @property
    def group(self) -> str:
        """The first part of its id: a paper's name, or `control`."""
        return self.id.split("-")[0]

    @property
    def paper(self) -> str:
        """The paper that it belongs to, or that it is a control on."""
        return self.module.split(".")[2] if self.group == "control" else self.group

    @property
    def order(self) -> tuple[int, int]:
        """A key that sorts summary tables, tables and figures by number, and puts other exhibits after them."""
        numbered = re.fullmatch(r".*-([stf])(\d+)", self.id)
        return (list(NUMBERED).index(numbered[1]), int(numbered[2])) if numbered else (len(NUMBERED), 0)

    @property
    def number(self) -> str:
        """What its caption starts with, such as `Table 3` or `Our control`."""
        tail = self.id.split("-", 1)[1]
        if self.credit:
            return "Unpublished control"
        if self.ours:
            return "Our control" if self.group == "control" else "Our own experiment"
        return f"{NUMBERED[tail[0]]} {tail[1:]}" if self.order[1] else tail.capitalize()


def panel_table(*header: str) -> Callable[[Callable[[Panel], Iterable[Sequence[Any]]]], Callable[[View], Table]]:
    """Turn a function that yields one model's rows into one that returns the table of all models, with this header."""
    return lambda rows: lambda view: view.table(header, rows)


def cell_table(view: View) -> Table:
    """Return a table with a row for each cell, for an exhibit that has no layout in a paper."""

    def rows(panel: Panel) -> Iterator[list[str]]:
        for key, cell in panel.by_key.items():
            interval = "" if cell.low is None else f"{cell.low:.3g} to {cell.high:.3g}"
            yield [cell.name, panel.text(key, ".4g"), str(cell.n or ""), interval]

    table = view.table(["Quantity", "Value", "Samples", "Interval"], rows)
    sampled = any(row[-2] for row in table.rows)
    return table if sampled else Table(table.header[:-2], [row[:-2] for row in table.rows])
