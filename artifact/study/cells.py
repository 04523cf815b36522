"""A cell is one number or label in a table or figure. It is the unit that gets compared with a published value.

Besides its value, a cell records what rounding could have changed. `ties` holds the values that nearly won an argmax.
`elsewhere` serves cells that are read at a place which the run selects, such as a layer. If the run selected layer 22,
and layer 24 was a near tie, then `elsewhere` holds the cell's value at layer 24. `read_at` derives such cells.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from artifact.base.near_ties import Reading, RowRefs, Value, from_text, to_text
from artifact.study.keys import Key, as_key, dotted

EXACT_KINDS = ("exact", "answer", "digit")
KEY_COLUMNS = ("exhibit", "model", "dtype", "seed", "cell", "value")
COLUMNS = (*KEY_COLUMNS, "kind", "n", "sd", "low", "high", "ties", "elsewhere")

# A place at which a cell is read, given by the cells that select it (each as `exhibit/cell`) and their values.
TiedPlace = tuple[tuple[str, Value], ...]


@dataclass(frozen=True)
class Cell:
    """One value of an exhibit, for one model, precision and seed. A mean also has `n`, `sd` and an interval."""

    key: Key
    value: Any  # A `Value`. It is None if it does not exist, as when a reply has no number in it.
    kind: str  # Selects the tolerance.
    ties: dict[Value, float] = field(default_factory=dict)  # Each value that nearly won, with the gap by which it lost.
    n: int | None = None
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    exhibit: str = ""
    model: str = ""
    dtype: str = ""
    seed: int | None = None  # None where seeds are pooled.
    # For each place that was nearly selected: the cell's value there, followed by its ties, each with its gap.
    elsewhere: dict[TiedPlace, dict[Value, float]] = field(default_factory=dict)
    # How it was derived. A cell that is read from a file has none of these.
    rows: RowRefs = field(default=frozenset(), compare=False, repr=False)
    experiment: str = field(default="", compare=False, repr=False)  # The experiment that stored the rows.
    function: Callable | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", as_key(self.key))

    @cached_property
    def name(self) -> str:
        """Its key as files and the command line spell it."""
        return dotted(self.key)

    @property
    def id(self) -> tuple:
        """What identifies the cell among all the cells of a run."""
        return self.exhibit, self.model, self.dtype, self.seed, self.name

    @property
    def reading(self) -> Reading:
        """The value together with its near ties."""
        return Reading(self.value, self.ties)

    def row(self) -> dict[str, str]:
        """Return the cell as a row of cells.csv."""
        optional = {name: getattr(self, name) for name in ("seed", "n", "sd", "low", "high")}
        elsewhere = (
            f"{to_text(value)}:{gap:.4g}@{show_place(place)}"
            for place, options in self.elsewhere.items()
            for value, gap in options.items()
        )
        return (
            {"exhibit": self.exhibit, "model": self.model, "dtype": self.dtype, "cell": self.name, "kind": self.kind}
            | self.reading.columns()
            | {"elsewhere": "|".join(elsewhere)}
            | {name: "" if value is None else to_text(value) for name, value in optional.items()}
        )


def show_place(place: TiedPlace) -> str:
    """Return a place as cells.csv spells it: `exhibit/cell=value` for each selecting cell, joined by `&`."""
    return "&".join(f"{name}={to_text(value)}" for name, value in place)


def parse_elsewhere(text: str) -> dict[TiedPlace, dict[Value, float]]:
    """Parse the column `elsewhere` of cells.csv. Raise ValueError if it is not in the form that `Cell.row` writes."""
    elsewhere: dict[TiedPlace, dict[Value, float]] = {}
    for entry in filter(None, text.split("|")):
        tie, picks = entry.split("@")
        place = tuple((name, from_text(value)) for name, value in (pick.split("=") for pick in picks.split("&")))
        elsewhere.setdefault(place, {}).update(Reading.from_columns("none", tie).ties)
    return elsewhere


def cell(key: Key | str, kind: str, value: Any, rows: Any = None) -> Cell:
    """Return a cell of a value or a `Reading`.

    The value is rounded as in cells.csv, so that the cell gets the same verdict when it is read back from that file.
    `rows` is the part of a stored table, or the single row, that the value was computed from. It can be left out if
    the value is a `Reading` that knows its rows.
    """
    reading = value if isinstance(value, Reading) else Reading(value)
    ties = {_stored(rival): gap for rival, gap in reading.ties.items()}
    return Cell(as_key(key), _stored(reading.value), kind, ties, rows=reading.rows if rows is None else _row_refs(rows))


def read_at(picker: str, picked: Reading, cells_at: Callable[[Any], Iterable[Cell]]) -> Iterator[Cell]:
    """Yield the cells at a place that the run selected, such as a layer, with their values at its near ties.

    `picked` is the selected place, and `picker` names the cell that reports it, as `exhibit/cell`. `cells_at` derives
    the cells at any one place. It may call `read_at` again, if one selection depends on another.
    """
    rivals = {rival: {other.key: other for other in cells_at(rival)} for rival in picked.ties}
    for here in cells_at(picked.value):
        elsewhere = {((picker, _stored(picked.value)), *place): options for place, options in here.elsewhere.items()}
        for rival, gap in picked.ties.items():
            if other := rivals[rival].get(here.key):
                # Places with more selections come first, because they are more specific.
                for place, options in [*other.elsewhere.items(), ((), other.reading.options)]:
                    elsewhere[(picker, _stored(rival)), *place] = {value: max(gap, g) for value, g in options.items()}
        # A cell that has the same value at every place does not depend on the selection.
        moves = any(list(options) != list(here.reading.options) for options in elsewhere.values())
        yield replace(here, elsewhere=elsewhere if moves else {})


def _row_refs(rows: Any) -> RowRefs:
    return frozenset([rows.row] if hasattr(rows, "_fields") else rows["row"])


def _stored(value: Any) -> Value:
    return from_text(to_text(value.item() if hasattr(value, "item") else value))


def or_none(value: float) -> float | None:
    """Return None for NaN, which is how Parquet stores a number that does not exist."""
    return None if math.isnan(value) else value
