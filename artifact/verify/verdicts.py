"""Judges one measured cell against one expected value.

A cell is a `match` if it is within the tolerance of its kind. Otherwise it `differs`, with three exceptions. It is a
`near-tie` if it comes from an argmax that the expected value lost only narrowly. It is `disputed` if it agrees with
another value that the authors recorded. It is `rounding` if the same measurement in fp32 explains a difference in bf16
(see `rounding.py`).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from artifact.base.near_ties import Value, from_text, to_text
from artifact.catalog.papers import EXHIBITS
from artifact.store.expected import Expected
from artifact.study.cells import EXACT_KINDS, Cell, show_place
from artifact.study.params import Tolerances

VerdictStatus = Literal["match", "near-tie", "rounding", "disputed", "differs", "not-run"]
VERDICT_STATUSES: tuple[VerdictStatus, ...] = get_args(VerdictStatus)
LARGE_RATIO = 10  # A ratio's rounding grows with its size. At 1,700, fp32 runs differ by 0.004.
EPSILON = 1e-9  # So that 0.78 is within 0.05 of 0.73.


@dataclass(frozen=True)
class Verdict:
    """The result of comparing one cell with its expected value, in one precision and under one seed."""

    expected: Expected
    dtype: str
    cell: Cell | None  # None if it was not measured.
    tolerance: float
    status: VerdictStatus
    note: str
    decisive: bool  # Whether it can set the exit code.
    seed: int | None

    @property
    def group(self) -> str:
        """The prefix of the exhibit's id: a paper's name, or `control`."""
        return EXHIBITS[self.expected.exhibit].group

    @property
    def panel(self) -> tuple[str, str]:
        """The cell's exhibit and model."""
        return self.expected.exhibit, self.expected.model

    @property
    def zero_would_match(self) -> bool:
        """Whether a probability of zero is also within the tolerance, which makes a match weak evidence."""
        return self.expected.kind == "probability" and agrees(0, self.expected.value, self.tolerance)

    def row(self) -> dict[str, str]:
        """Return the verdict as a row of verdicts.csv."""
        expected, seed = self.expected, "" if self.seed is None else str(self.seed)
        where = {"exhibit": expected.exhibit, "model": expected.model, "dtype": self.dtype, "seed": seed}
        return (
            (self.cell.row() if self.cell else where | {"cell": expected.cell})
            | {"kind": expected.kind, "expected": to_text(expected.value), "tolerance": to_text(self.tolerance)}
            | {"verdict": self.status, "note": self.note, "decisive": "yes" if self.decisive else "no"}
        )


def bounds(expected: Value) -> tuple[float, float] | None:
    """Return the ends of a range such as `0.09 to 0.25`. A number is both ends, and a label gives None."""
    ends = [*map(from_text, expected.split(" to "))] if isinstance(expected, str) else [expected]
    numbers = [end for end in ends if isinstance(end, int | float)]
    return (numbers[0], numbers[-1]) if numbers == ends else None


def tolerance(expected: Expected, tolerances: Tolerances) -> float:
    """Return the absolute distance from an expected value within which a measured value matches."""
    if expected.kind in EXACT_KINDS or not (ends := bounds(expected.value)):
        return 0
    if expected.dtype == "fp32" and not expected.retrained:
        is_large_ratio = expected.kind == "ratio" and abs(ends[0]) > LARGE_RATIO
        return tolerances.fp32.within * (abs(ends[0]) if is_large_ratio else 1)
    within = getattr(tolerances, expected.kind).within
    if expected.kind == "ratio":
        return within * min(map(abs, ends))
    return max(within, expected.spread) if expected.kind == "probability" or expected.retrained else within


def agrees(value: Value, expected: Value, within: float) -> bool:
    """Return whether a value is `within` a distance of a number or range, or equals a label. NaN never agrees."""
    if ends := bounds(expected):
        return isinstance(value, int | float) and ends[0] - within - EPSILON <= value <= ends[1] + within + EPSILON
    return value == expected


def can_tie(value: Value, kind: str, layers: int) -> bool:
    """Return whether an argmax could have given this value. No tie explains a number that varies smoothly."""
    limits = {"accuracy": 100, "depth": 100, "layer": layers, "rate": 1}
    if kind in limits:
        return value is None or (isinstance(value, int | float) and 0 <= value <= limits[kind])
    if kind in ("answer", "digit"):
        return value is None or (isinstance(value, int) and value >= 0)
    return kind == "exact"


def judge(
    cell: Cell, expected: Expected, tolerances: Tolerances, *, ties_count: bool, picks: Mapping[str, Value]
) -> tuple[VerdictStatus, str]:
    """Return a cell's status, and a note that explains it.

    Some cells are read at a place that the run selects, such as a layer. If this run selected layer 22 and the expected
    run selected layer 24 by a near tie, the cell is compared at layer 24. `picks` holds the model's expected values by
    `exhibit/cell`, which give the expected place. `ties_count` says whether the value comes from an argmax.
    """
    within = tolerance(expected, tolerances)
    limit = (tolerances.fp32 if expected.dtype == "fp32" else tolerances.near_tie).within

    def closest(options: Mapping[Value, float], wanted: Value) -> float:
        return min((gap for value, gap in options.items() if agrees(value, wanted, within)), default=math.inf)

    places = (place for place in cell.elsewhere if all(name in picks and picks[name] == at for name, at in place))
    place = max(places, key=len, default=None)
    options = cell.elsewhere[place] if place else {cell.value: 0}
    value = next(iter(options))  # The cell's value at the expected place.
    if agrees(value, expected.value, within) and agrees(cell.value, expected.value, within):
        return "match", expected.note
    if place:
        note = f"The run selected another place. At the expected one, {show_place(place)}, it is {to_text(value)}."
        gap = closest(options if ties_count else {value: options[value]}, expected.value)
        recorded = min((closest(ties, cell.value) for ties in expected.elsewhere.values()), default=math.inf)
        if gap < math.inf and min(gap, recorded) <= limit:
            return "near-tie", note
        if ties_count and options[value] <= limit and closest(expected.ties, value) <= limit:
            return "near-tie", f"{note} That value nearly won in the reference run."
    elif ties_count and (gap := closest(cell.ties, expected.value)) <= limit:
        return "near-tie", f"The expected value lost by {gap:g} logits."
    elif ties_count and (gap := closest(expected.ties, value)) <= limit:
        return "near-tie", f"In the reference run, this value lost by {gap:g} logits."
    if agreeing := [other for other in expected.alternatives if agrees(value, other, within)]:
        return "disputed", f"It agrees with the authors' other value, {to_text(agreeing[0])}: {expected.note}."
    return "differs", note if place else expected.note
