"""Telling bf16's rounding from a real difference, by measuring the same thing in fp32.

bf16 results depend on the kernels. One probe's error is 0.24 on one CPU and 0.41 on another, and 0.12 on both in fp32.
A fault in the code, or a wrong expected value, shows in both precisions. Rounding shows in bf16 alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isfinite

from artifact.base.near_ties import Value, to_text
from artifact.verify.verdicts import Verdict, agrees, bounds

AGREEING = ("match", "near-tie")


def mark_rounding(suspects: Sequence[Verdict], in_fp32: Sequence[Verdict]) -> Iterator[Verdict]:
    """Yield each of these bf16 verdicts, with the status `rounding` if the verdicts in fp32 explain its difference."""
    by_cell = {_key(verdict): verdict for verdict in in_fp32}
    agreeing_panels = {v.panel for v in in_fp32} - {v.panel for v in in_fp32 if v.status not in AGREEING}
    for bf16 in suspects:
        fp32 = by_cell.get(_key(bf16))
        # Our reference has fp32 values too, and the whole exhibit must agree with those. A paper has only bf16 values.
        explained = bf16.panel in agreeing_panels if bf16.expected.dtype else _explains(bf16, fp32)
        narrow, wide = (to_text(side.cell.value) if side and side.cell else "absent" for side in (bf16, fp32))
        note = f"Rounding can explain this: it is {narrow} in bf16 and {wide} in fp32."
        yield replace(bf16, status="rounding", note=note) if explained and not _is_garbled(bf16) else bf16


def _explains(bf16: Verdict, fp32: Verdict | None) -> bool:
    """Return whether the fp32 value agrees, or the bf16 value misses by no more than the two precisions differ."""
    if not (bf16.cell and fp32 and fp32.cell):
        return False
    gap = _gap(bf16.cell.value, fp32.cell.value)
    return fp32.status in AGREEING or agrees(bf16.cell.value, bf16.expected.value, bf16.tolerance + gap)


def _key(verdict: Verdict) -> tuple:
    return *verdict.panel, verdict.expected.cell, verdict.seed


def _gap(one: Value, other: Value) -> float:
    """Return the distance between two finite numbers, and otherwise 0."""
    gap = abs(one - other) if isinstance(one, int | float) and isinstance(other, int | float) else 0
    return gap if isfinite(gap) else 0


def _is_garbled(verdict: Verdict) -> bool:
    """Rounding gives no NaN or infinity, and does not turn a number into text."""
    value = verdict.cell.value if verdict.cell else None
    if isinstance(value, str):
        return bounds(verdict.expected.value) is not None
    return value is not None and not isfinite(value)
