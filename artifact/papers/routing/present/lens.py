"""A stored lens, read by the paper's definitions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any

import pandas as pd

from artifact.base.near_ties import Reading, boolean_reading, first_true, from_text, propagate, to_text
from artifact.papers.routing import rules
from artifact.papers.routing.stimuli import Case, Cases
from artifact.study.cells import Cell, or_none, read_at
from artifact.study.exhibit import Derive, Source, per_seed

MECHANISM = "routing-mechanism"
STATES = ("d0", "d1", "d2")
WRONG_ANSWER, LOCK_IN = "routing-t3/wrong_answer", "routing-t3/lock_in.layer"


def wrong_answer(source: Source) -> Reading:
    setup = next(source["setup"].itertuples())
    return rules.wrong_answer(Reading.of(setup), setup.failing_n)


def measured_ties(pick: Reading, measured: Iterable[str]) -> Reading:
    """Return a pick with only those rivals at which there is a measurement."""
    known = set(map(from_text, measured))
    return replace(pick, ties={rival: gap for rival, gap in pick.ties.items() if rival in known})


class Lens:
    """The lens as it reads for one wrong answer."""

    def __init__(self, source: Source, wrong: int | None) -> None:
        self.source, self.wrong = source, wrong
        setup = self.table("setup").iloc[0]
        self.setup: dict[str, Any] = {name: None if value is pd.NA else value for name, value in setup.items()}
        self.cases = Cases(source.params.routing.stimuli)
        self.n, self.wrong_digit = int(self.setup["failing_n"]), self.setup["wrong_digit"]
        self.p1 = self.cases.p1(self.n)
        self.layers = range(1, source.layers + 1)
        self._rows = {(row.case, row.layer, row.state): row for row in self.table("lens").itertuples()}

    def table(self, name: str) -> pd.DataFrame:
        return self.source[name][self.source[name]["wrong"] == to_text(self.wrong)]

    def stored(self, value: Any) -> Reading:
        """Return a value that the row of the analysed failure gives."""
        return Reading(value).from_rows(self.setup["row"])

    def digit(self, case: Case, layer: int | None, state: str) -> Reading:
        if layer is None:
            return self.stored(None)
        return Reading.of(self._rows[case.id, layer, state])

    def margin(self, case: Case, layer: int, state: str = "d2") -> Reading:
        row = self._rows[case.id, layer, state]
        return Reading(or_none(row.margin)).from_rows(row.row)

    def mlp_contribution(self, case: Case, layer: int | None) -> Reading:
        if layer is None:
            return self.stored(None)
        margins = self.margin(case, layer, "d1"), self.margin(case, layer, "d2")
        return propagate(lambda before, after: None if None in (before, after) else after - before, *margins)

    def __contains__(self, case: Case) -> bool:
        return (case.id, 1, "d2") in self._rows

    def label(self, layer: int | None, case: Case | None = None) -> Reading:
        if layer is None:
            return self.stored(None)
        return rules.label(self.wrong_digit, *(self.digit(case or self.p1, layer, state) for state in STATES))

    def lock_in_on(self, case: Case, digit: int | None) -> Reading:
        return rules.lock_in(digit, [self.digit(case, layer, "d2") for layer in self.layers])

    def depth(self, layer: Reading) -> Reading:
        return propagate(lambda number: rules.depth(number, len(self.layers)), layer)

    @cached_property
    def lock_in(self) -> Reading:
        return self.lock_in_on(self.p1, self.wrong_digit)

    @property
    def intervened(self) -> Reading:
        """The layer that params.yaml names for interventions, or else the lock-in."""
        return self.stored(self.setup["intervened"]) if self.setup["intervened"] else self.lock_in

    def at_intervened(self, cells_at: Callable[[int | None], Iterable[Cell]]) -> Iterator[Cell]:
        return read_at(LOCK_IN, self.intervened.closest(), cells_at)

    def numeric_from(self, case: Case) -> Reading:
        """The first layer whose top token in the whole vocabulary is made of digits."""
        rows, window = {layer: self._rows[case.id, layer, "d2"] for layer in self.layers}, self.source.params.tie_window
        return first_true(
            {
                layer: boolean_reading(row.numeric, row.numeric_gap, window).from_rows(row.row)
                for layer, row in rows.items()
            }
        )

    @cached_property
    def first_writer(self) -> Reading:
        """The first layer from there on whose MLP writes the wrong answer."""
        writes = {layer: self.label(layer).equals("mlp") for layer in self.layers}
        return self.numeric_from(self.p1).then(
            lambda start: first_true({layer: each for layer, each in writes.items() if start and layer >= start})
        )


def from_lens(cells_of: Callable[[Lens], Iterable[Cell]]) -> Derive:
    """Derive cells under each seed for the wrong answer that came out, and for those that nearly did."""

    @wraps(cells_of)
    def cells(source: Source) -> Iterator[Cell]:
        wrong = measured_ties(wrong_answer(source), source["setup"]["wrong"])
        return read_at(WRONG_ANSWER, wrong, lambda each: cells_of(Lens(source, each)))

    return per_seed("setup")(cells)
