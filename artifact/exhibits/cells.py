"""A cell is one number or label of an exhibit."""

import math
from dataclasses import dataclass, field
from typing import Any

from artifact.readings import Reading, Value, parse, show

EXACT_KINDS = ("exact", "answer", "digit")
KEY_COLUMNS = ("exhibit", "model", "dtype", "seed", "cell", "value")
COLUMNS = (*KEY_COLUMNS, "kind", "n", "sd", "low", "high", "ties")


@dataclass(frozen=True)
class Cell:
    name: str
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

    @property
    def key(self) -> tuple:
        return self.exhibit, self.model, self.dtype, self.seed, self.name

    def row(self) -> dict[str, str]:
        optional = {name: getattr(self, name) for name in ("seed", "n", "sd", "low", "high")}
        return (
            {"exhibit": self.exhibit, "model": self.model, "dtype": self.dtype, "cell": self.name, "kind": self.kind}
            | Reading(self.value, self.ties).columns()
            | {name: "" if value is None else show(value) for name, value in optional.items()}
        )


def cell(name: str, kind: str, value: Any) -> Cell:
    """A cell from a value or a `Reading`, rounded as cells.csv holds it, so that both get the same verdict."""
    reading = value if isinstance(value, Reading) else Reading(value)
    ties = {_stored(rival): gap for rival, gap in reading.ties.items()}
    return Cell(name, _stored(reading.value), kind, ties)


def _stored(value: Any) -> Value:
    return parse(show(value.item() if hasattr(value, "item") else value))


def or_none(value: float) -> float | None:
    """Parquet keeps a margin that does not exist as NaN."""
    return None if math.isnan(value) else value
