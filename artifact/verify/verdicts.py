"""One measured cell against one expected value."""

from dataclasses import dataclass
from typing import Literal

from artifact.config import Tolerances
from artifact.exhibits.cells import EXACT_KINDS, Cell
from artifact.readings import Value, show
from artifact.verify.expected import Expected

Word = Literal["match", "near-tie", "disputed", "differs", "not-run"]
WORDS: tuple[Word, ...] = ("match", "near-tie", "disputed", "differs", "not-run")
ROUNDING = 1e-9  # So that 0.78 is within 0.05 of 0.73.


@dataclass(frozen=True)
class Verdict:
    expected: Expected
    dtype: str
    cell: Cell | None
    tolerance: float
    word: Word
    note: str
    decisive: bool  # Whether it can set the exit code.

    @property
    def paper(self) -> str:
        return self.expected.exhibit.split("-")[0]

    @property
    def seed(self) -> int | None:
        return self.cell.seed if self.cell else self.expected.seed

    @property
    def zero_would_match(self) -> bool:
        return self.expected.kind == "probability" and agrees(0, self.expected.value, self.tolerance)

    def row(self) -> dict[str, str]:
        expected, seed = self.expected, "" if self.seed is None else str(self.seed)
        where = {"exhibit": expected.exhibit, "model": expected.model, "dtype": self.dtype, "seed": seed}
        return (
            (self.cell.row() if self.cell else where | {"cell": expected.cell})
            | {"kind": expected.kind, "expected": show(expected.value), "tolerance": show(self.tolerance)}
            | {"verdict": self.word, "note": self.note, "decisive": "yes" if self.decisive else "no"}
        )


def tolerance(expected: Expected, tolerances: Tolerances) -> float:
    if expected.kind in EXACT_KINDS or not isinstance(expected.value, int | float):
        return 0
    within = getattr(tolerances, expected.kind).within
    if expected.kind == "ratio":
        return within * abs(expected.value)
    return max(within, expected.spread) if expected.kind == "probability" else within


def agrees(value: Value, expected: Value, within: float) -> bool:
    """NaN agrees with nothing."""
    if isinstance(value, int | float) and isinstance(expected, int | float):
        return abs(value - expected) <= within + ROUNDING
    return value == expected


def judge(cell: Cell, expected: Expected, tolerances: Tolerances) -> tuple[Word, str]:
    within = tolerance(expected, tolerances)
    if agrees(cell.value, expected.value, within):
        return "match", expected.note
    for ties, loser, who in (
        (cell.ties, expected.value, "The expected value"),
        (expected.ties, cell.value, "In the reference run, this value"),
    ):
        gaps = [gap for rival, gap in ties.items() if agrees(rival, loser, within)]
        if gaps and min(gaps) <= tolerances.near_tie.within:
            return "near-tie", f"{who} lost by {min(gaps):g} logits."
    for alternative in expected.alternatives:
        if agrees(cell.value, alternative, within):
            return "disputed", f"It agrees with the authors' other value, {show(alternative)}: {expected.note}."
    return "differs", expected.note
