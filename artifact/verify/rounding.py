"""Telling bf16's rounding from a real difference, by measuring the same thing in fp32.

bf16 results depend on the kernels. One probe's error is 0.24 on one CPU and 0.41 on another, and 0.12 on both in fp32.
A fault in the code, or a wrong expected value, shows in both precisions. Rounding shows in bf16 alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

from artifact.base.near_ties import Value, to_text
from artifact.verify.verdicts import Verdict, agrees, bounds

AGREEING = ("match", "near-tie")


class Fp32Evidence:
    """A run's verdicts in fp32, as evidence about its verdicts in bf16."""

    def __init__(self, verdicts: Sequence[Verdict]) -> None:
        self._by_cell = {_key(verdict): verdict for verdict in verdicts}
        disagreeing = {verdict.panel for verdict in verdicts if verdict.word not in AGREEING}
        self._agreeing_panels = {verdict.panel for verdict in verdicts} - disagreeing

    def reconsider(self, bf16: Verdict) -> Verdict:
        """Return a verdict of `rounding` if that can explain the difference, and otherwise the one given."""
        fp32 = self._by_cell.get(_key(bf16))
        if _is_garbled(bf16) or not self._explains(bf16, fp32):
            return bf16
        narrow, wide = (to_text(each.cell.value) if each and each.cell else "absent" for each in (bf16, fp32))
        note = f"Rounding can explain this: it is {narrow} in bf16 and {wide} in fp32."
        return replace(bf16, word="rounding", note=note)

    def _explains(self, bf16: Verdict, fp32: Verdict | None) -> bool:
        if bf16.expected.dtype:  # Our reference has fp32 values too, and the whole exhibit must agree with those.
            return bf16.panel in self._agreeing_panels
        if not (bf16.cell and fp32 and fp32.cell):
            return False
        gap = _gap(bf16.cell.value, fp32.cell.value)
        return fp32.word in AGREEING or agrees(bf16.cell.value, bf16.expected.value, bf16.tolerance + gap)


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
