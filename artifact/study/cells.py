"""A cell is one number or label of an exhibit."""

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

# Where a cell is read: the cells that pick the place, each as `exhibit/cell`, with their values.
TiedPlace = tuple[tuple[str, Value], ...]


@dataclass(frozen=True)
class Cell:
    key: Key
    value: Any  # A `Value`. None where it does not exist, as with no number in a reply.
    kind: str  # Selects the tolerance.
    ties: dict[Value, float] = field(default_factory=dict)
    n: int | None = None
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    exhibit: str = ""
    model: str = ""
    dtype: str = ""
    seed: int | None = None  # None where seeds are pooled.
    # At each place that was nearly picked instead: what the cell reads there, then its ties, each with its gap.
    elsewhere: dict[TiedPlace, dict[Value, float]] = field(default_factory=dict)
    # How it was derived. A cell that is read from a file has none of these.
    rows: RowRefs = field(default=frozenset(), compare=False, repr=False)
    experiment: str = field(default="", compare=False, repr=False)  # The one that stored those rows.
    function: Callable | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", as_key(self.key))

    @cached_property
    def name(self) -> str:
        """Its key as files and the command line spell it."""
        return dotted(self.key)

    @property
    def id(self) -> tuple:
        return self.exhibit, self.model, self.dtype, self.seed, self.name

    @property
    def reading(self) -> Reading:
        return Reading(self.value, self.ties)

    def row(self) -> dict[str, str]:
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
    return "&".join(f"{name}={to_text(value)}" for name, value in place)


def parse_elsewhere(text: str) -> dict[TiedPlace, dict[Value, float]]:
    """Read the column that `Cell.row` writes. Raises ValueError on anything else."""
    found: dict[TiedPlace, dict[Value, float]] = {}
    for entry in filter(None, text.split("|")):
        tie, picks = entry.split("@")
        place = tuple((name, from_text(value)) for name, value in (pick.split("=") for pick in picks.split("&")))
        found.setdefault(place, {}).update(Reading.from_columns("none", tie).ties)
    return found


def cell(key: Key | str, kind: str, value: Any, rows: Any = None) -> Cell:
    """Return a cell of a value or a `Reading`, rounded as cells.csv holds it, so that both get the same verdict.

    `rows` is the part of a stored table, or the one row of it, that the value was computed from. A reading may know
    its own rows instead.
    """
    reading = value if isinstance(value, Reading) else Reading(value)
    ties = {_stored(rival): gap for rival, gap in reading.ties.items()}
    return Cell(as_key(key), _stored(reading.value), kind, ties, rows=reading.rows if rows is None else _row_refs(rows))


def read_at(picker: str, picked: Reading, cells_at: Callable[[Any], Iterable[Cell]]) -> Iterator[Cell]:
    """Yield the cells at a picked place, such as the lock-in layer, each with what it reads at the pick's rivals.

    `picker` is the cell that holds the pick, as `exhibit/cell`. Calls nest where one pick depends on another.
    """
    rivals = {rival: {each.name: each for each in cells_at(rival)} for rival in picked.ties}
    for own in cells_at(picked.value):
        elsewhere = {((picker, _stored(picked.value)), *place): options for place, options in own.elsewhere.items()}
        for rival, gap in picked.ties.items():
            if other := rivals[rival].get(own.name):
                # A longer place comes first, as it is the more exact.
                for place, options in [*other.elsewhere.items(), ((), other.reading.options)]:
                    elsewhere[(picker, _stored(rival)), *place] = {value: max(gap, g) for value, g in options.items()}
        # A cell that reads the same everywhere does not depend on the pick.
        moves = any(list(options) != list(own.reading.options) for options in elsewhere.values())
        yield replace(own, elsewhere=elsewhere if moves else {})


def _row_refs(rows: Any) -> RowRefs:
    return frozenset([rows.row] if hasattr(rows, "_fields") else rows["row"])


def _stored(value: Any) -> Value:
    return from_text(to_text(value.item() if hasattr(value, "item") else value))


def or_none(value: float) -> float | None:
    """Parquet keeps a margin that does not exist as NaN."""
    return None if math.isnan(value) else value
