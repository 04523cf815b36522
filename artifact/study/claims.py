"""What a claim's rule works with: one model's cells, and comparisons that respect their intervals."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from artifact.base.near_ties import Value
from artifact.study.cells import Cell
from artifact.study.params import Params

Status = Literal["holds", "fails", "inconclusive", "untestable", "not-applicable", "not-run"]
# How far rounding is taken to move a number, as a share of its tolerance. Two honest runs agree within one
# tolerance, so they cannot lie on opposite sides of a band this wide each way.
ROUNDING = 0.5


class Outcome(NamedTuple):
    status: Status
    evidence: str
    figure: str = ""  # The one number that says most, in a few words.
    elsewhere: str = ""  # The tokens and depths at which it was found, unless they are the paper's.

    def adding(self, sentence: str) -> "Outcome":
        return self._replace(evidence=f"{self.evidence} {sentence}")


class NotRunError(Exception):
    """A rule asked for a cell that was not measured, or that holds something else than it should."""


class Evidence:
    """Cells are named `t1:type`, after the exhibit without its paper, or in full for another paper's exhibit.

    It notes which of them a rule reads.
    """

    def __init__(self, paper: str, model: str, dtype: str, cells: Iterable[Cell], params: Params) -> None:
        self.paper, self.model, self.params, self.limits = paper, model, params, params.claims
        self.every: dict[str, list[Cell]] = {}  # In all precisions and seeds.
        self.read: dict[str, str | None] = {}  # With the kind, if the cell was read as a number that varies smoothly.
        self._cells: dict[str, Cell] = {}
        self._changed: dict[str, Cell] = {}
        self._series: dict[str, dict[int, str]] = {}
        self._matches: dict[str, list[tuple[str, ...]]] = {}
        for cell in cells:
            name = f"{cell.exhibit.removeprefix(f'{paper}-')}:{cell.name}"
            self.every.setdefault(name, []).append(cell)
            if cell.dtype == dtype:
                self._cells.setdefault(name, cell)

    def __contains__(self, name: str) -> bool:
        return name in self._cells

    def __getitem__(self, name: str) -> Any:
        return self.cell(name).value

    def cell(self, name: str, kind: str | None = None) -> Cell:
        if name not in self._cells:
            raise NotRunError(f"It needs {self._exhibit(name)}.")
        self.read[name] = kind or self.read.get(name)
        return self._changed.get(name) or self._cells[name]

    def optional(self, name: str, kind: str | None = None) -> Any:
        """Return a cell's number, or None if it has none. Give the kind of one that rounding can move."""
        value = self.cell(name, kind).value
        if value is not None and not (isinstance(value, int | float) and math.isfinite(value)):
            raise NotRunError(
                f"In {self._exhibit(name)}, {name.partition(':')[2]} is '{value}', which is not a number."
            )
        return value

    def number(self, name: str, kind: str | None = None) -> Any:
        if (value := self.optional(name, kind)) is None:
            raise NotRunError(f"In {self._exhibit(name)}, {name.partition(':')[2]} has no value.")
        return value

    def names(self, pattern: str) -> dict[int, str]:
        """Return the names that match a pattern such as `f2:n#.answer`, by the integer in them."""
        if pattern not in self._series:
            regex = re.compile(re.escape(pattern).replace(r"\#", r"(\d+)"))
            self._series[pattern] = dict(sorted((int(m[1]), m[0]) for m in map(regex.fullmatch, self._cells) if m))
        if not self._series[pattern]:
            raise NotRunError(f"It needs {self._exhibit(pattern)}.")
        return self._series[pattern]

    def matching(self, pattern: str) -> list[tuple[str, ...]]:
        """Return what stands for each `*` in the names that match a pattern such as `t3:*.k2.*`."""
        if pattern not in self._matches:
            regex = re.compile(re.escape(pattern).replace(r"\*", r"([^.]+)"))
            self._matches[pattern] = [match.groups() for match in map(regex.fullmatch, self._cells) if match]
        return self._matches[pattern]

    def tolerance(self, kind: str) -> float:
        return getattr(self.params.tolerances, kind).within

    def other_outcomes(self) -> Iterator[tuple[str, "Evidence"]]:
        """Yield the evidence as another CPU or seed could have given it, with a phrase that names the cause.

        One cell that was read changes at a time, or all those together that nearly had the same value.
        """
        by_rival: dict[Value, dict[str, Cell]] = {}
        for name, kind in list(self.read.items()):
            cell = self._cells[name]
            for rival in self._rivals(name, smooth=kind is not None):
                by_rival.setdefault(rival, {})[name] = replace(cell, value=rival)
                yield f"a near tie or another seed in {self._exhibit(name)}", self._with({name: by_rival[rival][name]})
            if kind and cell.value is not None:
                for shift in (sign * ROUNDING * self.tolerance(kind) for sign in (1, -1)):
                    moved = {
                        part: at + shift for part in ("value", "low", "high") if (at := getattr(cell, part)) is not None
                    }
                    yield f"rounding in {self._exhibit(name)}", self._with({name: replace(cell, **moved)})
        for changed in by_rival.values():
            if len(changed) > 1:
                yield f"near ties in {self._exhibit(next(iter(changed)))}", self._with(changed)

    def _exhibit(self, name: str) -> str:
        exhibit = name.partition(":")[0]
        return exhibit if "-" in exhibit else f"{self.paper}-{exhibit}"

    def near_ties(self, cell: Cell, *, smooth: bool = False) -> list[Value]:
        """Return the values that a cell nearly had. A smooth one has them only at other places."""
        options = [*cell.elsewhere.values(), *([] if smooth else [cell.ties])]
        return [rival for ties in options for rival, gap in ties.items() if gap <= self.tolerance("near_tie")]

    def _rivals(self, name: str, *, smooth: bool) -> list[Value]:
        cell = self._cells[name]
        seeded = [other.value for other in self.every[name] if other.dtype == cell.dtype]
        return [
            rival for rival in dict.fromkeys([*self.near_ties(cell, smooth=smooth), *seeded]) if rival != cell.value
        ]

    def _with(self, changed: dict[str, Cell]) -> "Evidence":
        other = copy(self)
        other._changed, other.read = changed, {}
        return other

    def interval(self, name: str, kind: str = "probability") -> tuple[float, float]:
        """Return a mean's interval. One over a single distinct prompt has none, and so could be anything."""
        value, cell = self.number(name, kind), self.cell(name)
        if cell.low is None or cell.high is None:
            return (value, value) if cell.n is None else (-math.inf, math.inf)
        return cell.low, cell.high

    def quote(self, name: str, kind: str = "probability") -> str:
        """Return a mean and its interval as they stand in a sentence."""
        value, (low, high), digits = self.number(name, kind), self.interval(name, kind), 0 if kind == "accuracy" else 2
        return f"{value:z.{digits}f}" + (
            f" ({low:z.{digits}f} to {high:z.{digits}f})" if 0 < high - low < math.inf else ""
        )


Precondition = Callable[[Evidence], str | None]  # Returns why a claim cannot be tested, or None if it can.
Rule = Callable[[Evidence], Outcome]


@dataclass(frozen=True)
class Claim:
    paper: str
    number: int
    text: str
    roles: tuple[str, ...]  # Whose models it speaks of.
    exhibits: tuple[str, ...]
    papers_test: Rule  # Whether the paper's own evidence came out again.
    rule: Rule  # Whether the claim stands after our controls.
    needs: tuple[str, ...] = ()  # The further exhibits that its preconditions, nulls and searches read.
    some_models: tuple[str, ...] = ()  # For a claim about some models only, those that the paper gives as examples.
    sequential: bool = False  # Whether it is about the state between a layer's attention and its MLP.


def given(rule: Rule, *preconditions: Precondition) -> Rule:
    def checked(cells: Evidence) -> Outcome:
        unmet = next(filter(None, (condition(cells) for condition in preconditions)), None)
        return Outcome("untestable", unmet) if unmet else rule(cells)

    return checked


def whether(holds: bool, evidence: str, figure: str = "") -> Outcome:
    return Outcome("holds" if holds else "fails", evidence, figure)


def all_of(*parts: Outcome) -> Outcome:
    """Join the parts of a claim. One part that fails refutes it, and the part that decides gives the figure."""
    order = ("fails", "not-applicable", "untestable", "inconclusive", "holds")
    deciding = min(parts, key=lambda part: order.index(part.status))
    elsewhere = next((part.elsewhere for part in parts if part.elsewhere), "")
    return deciding._replace(evidence=" ".join(part.evidence for part in parts), elsewhere=elsewhere)
