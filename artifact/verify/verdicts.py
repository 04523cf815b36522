"""One measured cell against one expected value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from artifact.base.near_ties import Value, from_text, to_text
from artifact.store.expected import Expected
from artifact.study.cells import EXACT_KINDS, Cell, show_place
from artifact.study.params import Tolerances

Word = Literal["match", "near-tie", "rounding", "disputed", "differs", "not-run"]
WORDS: tuple[Word, ...] = ("match", "near-tie", "rounding", "disputed", "differs", "not-run")
LARGE_RATIO = 10  # A ratio's rounding grows with its size. At 1,700, fp32 runs differ by 0.004.
EPSILON = 1e-9  # So that 0.78 is within 0.05 of 0.73.


@dataclass(frozen=True)
class Verdict:
    expected: Expected
    dtype: str
    cell: Cell | None
    tolerance: float
    word: Word
    note: str
    decisive: bool  # Whether it can set the exit code.
    seed: int | None

    @property
    def paper(self) -> str:
        return self.expected.exhibit.split("-")[0]

    @property
    def panel(self) -> tuple[str, str]:
        """Its exhibit and model."""
        return self.expected.exhibit, self.expected.model

    @property
    def zero_would_match(self) -> bool:
        return self.expected.kind == "probability" and agrees(0, self.expected.value, self.tolerance)

    def row(self) -> dict[str, str]:
        expected, seed = self.expected, "" if self.seed is None else str(self.seed)
        where = {"exhibit": expected.exhibit, "model": expected.model, "dtype": self.dtype, "seed": seed}
        return (
            (self.cell.row() if self.cell else where | {"cell": expected.cell})
            | {"kind": expected.kind, "expected": to_text(expected.value), "tolerance": to_text(self.tolerance)}
            | {"verdict": self.word, "note": self.note, "decisive": "yes" if self.decisive else "no"}
        )


def bounds(expected: Value) -> tuple[float, float] | None:
    """Return the ends of a range such as `0.09 to 0.25`. A number is a range of one value, and a label is none."""
    ends = [*map(from_text, expected.split(" to "))] if isinstance(expected, str) else [expected]
    numbers = [end for end in ends if isinstance(end, int | float)]
    return (numbers[0], numbers[-1]) if numbers == ends else None


def tolerance(expected: Expected, tolerances: Tolerances) -> float:
    if expected.kind in EXACT_KINDS or not (ends := bounds(expected.value)):
        return 0
    if expected.dtype == "fp32":
        is_large_ratio = expected.kind == "ratio" and abs(ends[0]) > LARGE_RATIO
        return tolerances.fp32.within * (abs(ends[0]) if is_large_ratio else 1)
    within = getattr(tolerances, expected.kind).within
    if expected.kind == "ratio":
        return within * min(map(abs, ends))
    return max(within, expected.spread) if expected.kind == "probability" else within


def agrees(value: Value, expected: Value, within: float) -> bool:
    """NaN agrees with nothing."""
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
) -> tuple[Word, str]:
    """`picks` holds the model's expected values by `exhibit/cell`, which say where the cell is expected to be read."""
    within = tolerance(expected, tolerances)
    limit = (tolerances.fp32 if expected.dtype == "fp32" else tolerances.near_tie).within

    def closest(options: Mapping[Value, float], wanted: Value) -> float:
        return min((gap for value, gap in options.items() if agrees(value, wanted, within)), default=math.inf)

    places = (place for place in cell.elsewhere if all(name in picks and picks[name] == at for name, at in place))
    if place := max(places, key=len, default=None):
        options, where = cell.elsewhere[place], show_place(place)
        there = next(iter(options))
        if agrees(there, expected.value, within) and agrees(cell.value, expected.value, within):
            return "match", expected.note
        gap = closest(options if ties_count else {there: options[there]}, expected.value)
        recorded = min((closest(each, cell.value) for each in expected.elsewhere.values()), default=math.inf)
        if gap < math.inf and min(gap, recorded) <= limit:
            return "near-tie", f"It was read at another place. At the expected one, {where}, it is {to_text(there)}."
        if ties_count and options[there] <= limit and closest(expected.ties, there) <= limit:
            return (
                "near-tie",
                f"At the expected place, {where}, it is {to_text(there)}, a near tie in the reference run.",
            )
        return _disputed(there, expected, within) or (
            "differs",
            f"At the expected place, {where}, it is {to_text(there)}.",
        )
    if agrees(cell.value, expected.value, within):
        return "match", expected.note
    if ties_count and (gap := closest(cell.ties, expected.value)) <= limit:
        return "near-tie", f"The expected value lost by {gap:g} logits."
    if ties_count and (gap := closest(expected.ties, cell.value)) <= limit:
        return "near-tie", f"In the reference run, this value lost by {gap:g} logits."
    return _disputed(cell.value, expected, within) or ("differs", expected.note)


def _disputed(value: Value, expected: Expected, within: float) -> tuple[Word, str] | None:
    for alternative in expected.alternatives:
        if agrees(value, alternative, within):
            return "disputed", f"It agrees with the authors' other value, {to_text(alternative)}: {expected.note}."
    return None
