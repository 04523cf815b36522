"""Telling bf16's rounding from a real difference, by measuring the same thing in fp32.

bf16 results depend on the kernels. One probe's error is 0.24 on one CPU and 0.41 on another, and 0.12 on both in fp32.
A fault in the code, or a wrong expected value, shows in both precisions. Rounding shows in bf16 alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

from artifact.base.readings import Value, show
from artifact.verify.verdicts import Verdict, agrees

AGREEING = ("match", "near-tie")


def against_published(differing: Sequence[Verdict], in_fp32: Sequence[Verdict]) -> list[Verdict]:
    """Call a difference rounding if fp32 agrees with the paper, or lies as far from bf16 as bf16 misses it by."""
    counterparts = {_key(verdict): verdict for verdict in in_fp32}

    def reconsidered(verdict: Verdict) -> Verdict:
        other = counterparts.get(_key(verdict))
        if not (verdict.cell and other and other.cell):
            return verdict
        gap = _gap(verdict.cell.value, other.cell.value)
        within_gap = agrees(verdict.cell.value, verdict.expected.value, verdict.tolerance + gap)
        return _as_rounding(verdict, other) if other.word in AGREEING or within_gap else verdict

    return [*map(reconsidered, differing)]


def against_reference(differing: Sequence[Verdict], in_fp32: Sequence[Verdict]) -> list[Verdict]:
    """Call a difference rounding if, in fp32, every cell of that exhibit and model agrees with the reference."""
    counterparts = {_key(verdict): verdict for verdict in in_fp32}
    sound = {verdict.panel for verdict in in_fp32} - {v.panel for v in in_fp32 if v.word not in AGREEING}
    return [_as_rounding(v, counterparts.get(_key(v))) if v.panel in sound else v for v in differing]


def _key(verdict: Verdict) -> tuple:
    return *verdict.panel, verdict.expected.cell, verdict.seed


def _gap(one: Value, other: Value) -> float:
    """Return the distance between two finite numbers, and otherwise 0."""
    gap = abs(one - other) if isinstance(one, int | float) and isinstance(other, int | float) else 0
    return gap if isfinite(gap) else 0


def _as_rounding(verdict: Verdict, in_fp32: Verdict | None) -> Verdict:
    """Rounding gives no NaN or infinity, so those still differ."""
    if verdict.cell and isinstance(verdict.cell.value, float) and not isfinite(verdict.cell.value):
        return verdict
    bf16, fp32 = (show(each.cell.value) if each and each.cell else "absent" for each in (verdict, in_fp32))
    return replace(
        verdict, word="rounding", note=f"Rounding can explain this: it is {bf16} in bf16 and {fp32} in fp32."
    )
