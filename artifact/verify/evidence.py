"""What a claim's rule works with: one model's cells, and comparisons that respect their intervals."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from artifact.config import Params
from artifact.exhibits.cells import Cell
from artifact.readings import show

Status = Literal["holds", "fails", "inconclusive", "not-applicable", "not-run"]
Outcome = tuple[Status, str]


class NotRunError(Exception):
    """A rule asked for a cell that was not measured."""


class Evidence:
    """Cells are named `t1:type`, after the exhibit without its paper."""

    def __init__(self, paper: str, model: str, dtype: str, cells: Iterable[Cell], params: Params) -> None:
        self.model, self.params, self.limits = model, params, params.claims
        self.every: dict[str, list[Cell]] = {}  # In all precisions and seeds.
        self._cells: dict[str, Cell] = {}
        for cell in cells:
            name = f"{cell.exhibit.removeprefix(f'{paper}-')}:{cell.name}"
            self.every.setdefault(name, []).append(cell)
            if cell.dtype == dtype:
                self._cells.setdefault(name, cell)

    def cell(self, name: str) -> Cell:
        if name not in self._cells:
            raise NotRunError(name.split(":")[0])
        return self._cells[name]

    def __getitem__(self, name: str) -> Any:
        return self.cell(name).value

    def series(self, pattern: str) -> dict[int, Any]:
        """The values whose names match a pattern such as `f2:n#.answer`, by the integer in the name."""
        regex = re.compile(re.escape(pattern).replace(r"\#", r"(\d+)"))
        found = {int(match[1]): cell.value for name, cell in self._cells.items() if (match := regex.fullmatch(name))}
        if not found:
            raise NotRunError(pattern.split(":")[0])
        return dict(sorted(found.items()))

    def above(self, name: str, other: str | float) -> Outcome:
        return self._ordered(name, other, f"{self._quote(name)} against {self._quote(other)}")

    def below(self, name: str, limit: float) -> Outcome:
        return self._ordered(limit, name, f"{self._quote(name)} against at most {self._quote(limit)}")

    def _ordered(self, greater: str | float, lesser: str | float, evidence: str) -> Outcome:
        """It holds or fails only where the two intervals are apart."""
        first, second = self._interval(greater), self._interval(lesser)
        if first is None or second is None:
            return "not-applicable", evidence
        if first[0] > second[1]:
            return "holds", evidence
        return "fails" if first[1] <= second[0] else "inconclusive", evidence

    def _interval(self, term: str | float) -> tuple[float, float] | None:
        if not isinstance(term, str):
            return term, term
        cell = self.cell(term)
        if cell.value is None:
            return None
        if cell.low is None or cell.high is None:
            # A mean over one distinct prompt has no interval, and so settles nothing.
            return (cell.value, cell.value) if cell.n is None else (-float("inf"), float("inf"))
        return cell.low, cell.high

    def _quote(self, term: str | float) -> str:
        if not isinstance(term, str):
            return f"{term:g}"
        cell = self.cell(term)
        interval = "" if cell.low is None or cell.high is None else f" [{cell.low:z.2f}, {cell.high:z.2f}]"
        return f"{term} = {f'{cell.value:z.2f}' if isinstance(cell.value, float) else show(cell.value)}{interval}"


@dataclass(frozen=True)
class Claim:
    paper: str
    number: int
    text: str
    roles: tuple[str, ...]  # Whose models it speaks of.
    exhibits: tuple[str, ...]
    rule: Callable[[Evidence], Outcome]


def whether(holds: bool, evidence: str) -> Outcome:
    return "holds" if holds else "fails", evidence


def all_of(*outcomes: Outcome) -> Outcome:
    statuses = {status for status, _ in outcomes}
    order: tuple[Status, ...] = ("fails", "not-applicable", "inconclusive", "holds")
    return next(status for status in order if status in statuses), "; ".join(evidence for _, evidence in outcomes)
