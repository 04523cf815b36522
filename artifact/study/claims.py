"""The types and helpers with which a paper's claims are tested.

A *rule* is a function that reads one model's cells from an `Evidence` and returns a `Decision`: a status, and the
reasons for it. A reason is a name with the figures behind it. For example:

    def attention(cells: Evidence) -> Decision:
        entropy = cells.number("t2", "p1", "entropy", kind="attention")
        return decide(holds_if(entropy > 2, fails_if=entropy < 1), "list_entropy", entropy=entropy)

Rules write no sentences. The paper's `wording.yaml` has a template for `list_entropy`, which `artifact.report.wording`
renders. Always give a reason's name as a literal string and its figures as keywords, because tests/test_claims.py
checks every such call against its template.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

from artifact.base.near_ties import Value
from artifact.study.cells import Cell
from artifact.study.keys import Axis, Key, Pattern, select
from artifact.study.params import Params

Status = Literal["holds", "fails", "inconclusive", "untestable", "not-applicable", "not-run"]
T = TypeVar("T")
# How far rounding is assumed to move a number, as a share of its tolerance. Two correct runs agree within one
# tolerance, so they cannot lie on opposite sides of a band that reaches this far each way from a threshold.
ROUNDING = 0.5


class Reason(NamedTuple):
    """The name of a template in a wording file, and the figures that fill it."""

    name: str
    figures: dict[str, Any]


class Decision(NamedTuple):
    """The result of one test of a claim on one model. `decide` makes one."""

    status: Status
    reasons: tuple[Reason, ...]
    main_reason: Reason  # Summary tables show its key figure.
    elsewhere: Reason | None = None  # The tokens or layers at which it was found, unless they are the paper's.
    instead: Reason | None = None  # What is true there, if the claim's own words name another place.
    paper: str = ""  # Whose wording file has the templates. It is filled in when the rule is applied.

    def adding(self, reason: str, /, **figures: Any) -> "Decision":
        """Return this decision with one more reason."""
        return self._replace(reasons=(*self.reasons, Reason(reason, figures)))

    def overruled(self, status: Status, reason: str, /, **figures: Any) -> "Decision":
        """Return this decision with another status, and with the reason for the change."""
        return self.adding(reason, **figures)._replace(status=status)

    def found_elsewhere(self, place: str, /, **figures: Any) -> "Decision":
        """Return this decision marked as reached at other tokens or layers than the paper's."""
        return self._replace(elsewhere=Reason(place, figures))

    def restated(self, statement: str, /, **figures: Any) -> "Decision":
        """Return this decision marked as one on another statement than the claim's.

        A claim about items may pass its test only in the commas between them. Reports then say that it does not hold
        as stated, and give this statement.
        """
        return self._replace(instead=Reason(statement, figures))


def decide(status: Status, reason: str, /, **figures: Any) -> Decision:
    """Return a decision that has one reason."""
    return Decision(status, (Reason(reason, figures),), Reason(reason, figures))


def holds_if(condition: bool, fails_if: bool = True) -> Status:
    """Return `holds` if the condition is true, or else `fails` if `fails_if` is true, or else `inconclusive`."""
    if condition:
        return "holds"
    return "fails" if fails_if else "inconclusive"


def weakest(*statuses: Status) -> Status:
    """Return the status of a claim whose parts have these statuses. One part that fails refutes the claim."""
    return min(statuses, key=("fails", "not-applicable", "untestable", "inconclusive", "holds").index)


def all_of(*parts: Decision) -> Decision:
    """Join the decisions on the parts of a claim. The weakest part gives the status and the key figure."""
    status = weakest(*(part.status for part in parts))
    main_reason = next(part.main_reason for part in parts if part.status == status)
    elsewhere = next((part.elsewhere for part in parts if part.elsewhere), None)
    instead = next((part.instead for part in parts if part.instead), None)
    reasons = tuple(reason for part in parts for reason in part.reasons)
    return Decision(status, reasons, main_reason, elsewhere, instead)


class NotRunError(Exception):
    """A rule asked for a cell that was not measured, or that does not hold a number. `decision` says which."""

    def __init__(self, reason: str, /, **figures: Any) -> None:
        self.decision = decide("not-run", reason, **figures)


class Estimate(NamedTuple):
    """A mean with the ends of its 95 % interval."""

    value: float
    low: float
    high: float

    @property
    def has_interval(self) -> bool:
        """Whether the interval is worth reporting: it is neither a single point nor unbounded."""
        return 0 < self.high - self.low < math.inf


class Evidence:
    """One model's cells in one precision, as a paper's rules read them.

    A key starts with the exhibit, as in `("t2", "p1", "entropy")`. The paper's own exhibits go without the paper's
    name, and others in full, such as `control-map`. Reading a missing cell raises `NotRunError`.

    Every cell that a rule reads is noted, so that `perturbations` can vary it. Pass `kind`, the name of a tolerance,
    when you read a continuous number that rounding can move.
    """

    def __init__(self, paper: str, model: str, dtype: str, cells: Iterable[Cell], params: Params) -> None:
        self.paper, self.model, self.params, self.limits = paper, model, params, params.claims
        self.all_runs: dict[Key, list[Cell]] = {}  # Each key's cells in every precision and with every seed.
        self.read: dict[Key, str | None] = {}  # The keys that were read, with their `kind`.
        self._cells: dict[Key, Cell] = {}
        self._changed: dict[Key, Cell] = {}
        self._selections: dict[Pattern, dict[Any, Key]] = {}  # Shared with the perturbed copies.
        for cell in cells:
            key = (cell.exhibit.removeprefix(f"{paper}-"), *cell.key)
            self.all_runs.setdefault(key, []).append(cell)
            if cell.dtype == dtype:
                self._cells.setdefault(key, cell)

    def __contains__(self, key: Key) -> bool:
        return key in self._cells

    def cell(self, *key: str, kind: str | None = None) -> Cell:
        """Return the cell with this key, and note that it was read."""
        if key not in self._cells:
            raise NotRunError("missing_exhibit", exhibit=self._exhibit(key))
        self.read[key] = kind or self.read.get(key)
        return self._changed.get(key) or self._cells[key]

    def value(self, *key: str) -> Any:
        """Return whatever a cell holds: a label, a number or None."""
        return self.cell(*key).value

    def optional(self, *key: str, kind: str | None = None) -> Any:
        """Return a cell's number, or None if it has no value."""
        cell = self.cell(*key, kind=kind)
        if cell.value is not None and not (isinstance(cell.value, int | float) and math.isfinite(cell.value)):
            raise NotRunError("not_a_number", cell=cell)
        return cell.value

    def number(self, *key: str, kind: str | None = None) -> Any:
        """Return the number of a cell that must have one."""
        if (value := self.optional(*key, kind=kind)) is None:
            raise NotRunError("no_value", cell=self.cell(*key))
        return value

    def estimate(self, *key: str, kind: str = "probability") -> Estimate:
        """Return a mean with its interval. The interval is unbounded if the mean is over one distinct prompt."""
        value, cell = self.number(*key, kind=kind), self.cell(*key)
        if cell.low is None or cell.high is None:
            return Estimate(value, value, value) if cell.n is None else Estimate(value, -math.inf, math.inf)
        return Estimate(value, cell.low, cell.high)

    def select(self, *pattern: str | Axis) -> dict[Any, Key]:
        """Return the keys that fit a pattern, by the values on its axes. There may be none."""
        if pattern not in self._selections:
            self._selections[pattern] = select(self._cells, pattern)
        return self._selections[pattern]

    def along(self, exhibit: str, *pattern: str | Axis) -> dict[Any, Key]:
        """Return the keys of a series that must exist. `along("f2", LENGTH, "answer")` gives them by length."""
        if not (keys := self.select(exhibit, *pattern)):
            raise NotRunError("missing_exhibit", exhibit=self._exhibit((exhibit,)))
        return keys

    def series(self, exhibit: str, *pattern: str | Axis) -> dict[Any, Any]:
        """Return the numbers at the keys that `along` gives, with None for a cell that has no value."""
        return {at: self.optional(*key) for at, key in self.along(exhibit, *pattern).items()}

    def tolerance(self, kind: str) -> float:
        """Return by how much two correct runs may differ in a number of this kind."""
        return getattr(self.params.tolerances, kind).within

    def near_ties(self, cell: Cell, *, continuous: bool = False) -> list[Value]:
        """Return the values that a cell nearly had. A continuous one has them only from layers that nearly won."""
        options = [*cell.elsewhere.values(), *([] if continuous else [cell.ties])]
        return [rival for ties in options for rival, gap in ties.items() if gap <= self.tolerance("near_tie")]

    def perturbations(self) -> Iterator[tuple[str, str, "Evidence"]]:
        """Yield copies of the evidence as another CPU or seed could have given it, each after its cause and exhibit.

        The cells that were read change one at a time. Then those that nearly had the same value change together.
        """
        by_rival: dict[Value, dict[Key, Cell]] = {}
        for key, kind in list(self.read.items()):
            cell, exhibit = self._cells[key], self._exhibit(key)
            seeded = [run.value for run in self.all_runs[key] if run.dtype == cell.dtype]
            for rival in dict.fromkeys([*self.near_ties(cell, continuous=kind is not None), *seeded]):
                if rival != cell.value:
                    by_rival.setdefault(rival, {})[key] = replace(cell, value=rival)
                    yield "tie_or_seed", exhibit, self._with({key: by_rival[rival][key]})
            if kind and cell.value is not None:
                numbers = {field: getattr(cell, field) for field in Estimate._fields}
                for shift in (sign * ROUNDING * self.tolerance(kind) for sign in (1, -1)):
                    moved = {field: number + shift for field, number in numbers.items() if number is not None}
                    yield "rounding", exhibit, self._with({key: replace(cell, **moved)})
        for changed in by_rival.values():
            if len(changed) > 1:
                yield "several_ties", self._exhibit(next(iter(changed))), self._with(changed)

    def _exhibit(self, key: Key) -> str:
        return key[0] if "-" in key[0] else f"{self.paper}-{key[0]}"

    def _with(self, changed: dict[Key, Cell]) -> "Evidence":
        other = copy(self)
        other._changed, other.read = changed, {}
        return other


Rule = Callable[[Evidence], Decision]


def unless(
    obstacle: Callable[[Evidence], Decision | None],
) -> Callable[[Callable[[Evidence], T]], Callable[[Evidence], Decision | T]]:
    """Decorate a rule so that it is applied only if `obstacle` returns None. Otherwise that decision is the result."""
    return lambda rule: lambda cells: obstacle(cells) or rule(cells)


@dataclass(frozen=True)
class Claim:
    """One claim of a paper, with the two rules that test it."""

    paper: str
    number: int
    text: str
    roles: tuple[str, ...]  # The lists of models that it is about.
    exhibits: tuple[str, ...]  # The paper's evidence for it.
    papers_test: Rule  # Decides whether the paper's own evidence was reproduced.
    rule: Rule  # Decides whether the claim stands after our controls.
    needs: tuple[str, ...] = ()  # The further exhibits that the rules read, such as controls.
    some_models: tuple[str, ...] = ()  # For a claim about some models only, those that the paper gives as examples.
    sequential: bool = False  # Whether it is about the state between a layer's attention and its MLP.
