"""The paper's definitions, applied to a stored logit lens.

The logit lens decodes the last token's residual stream as if it were the model's final state. The paper takes the top
digit at three points of each layer: `d0` enters the layer, `d1` follows attention, and `d2` follows the MLP. The
*lock-in* is the first layer from which `d2` is the wrong answer through to the last layer. The paper calls that layer
the *writer*. The *margin* is the wrong answer's logit minus the right count's.

All of this depends on the model's wrong answer, which rounding can change. The measurement therefore stores a lens for
each wrong answer that nearly won as well, and `from_lens` derives the cells for each of them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any

import pandas as pd

from artifact.base.layers import layer_numbers
from artifact.base.near_ties import Reading, boolean_reading, first_true, from_text, propagate, to_text
from artifact.papers.routing import rules
from artifact.papers.routing.stimuli import Case, Cases
from artifact.study.cells import Cell, cell, or_none, read_at
from artifact.study.exhibit import Derive, Source

MECHANISM = "routing-mechanism"
STATES = ("d0", "d1", "d2")
WRONG_ANSWER, LOCK_IN = "routing-t3/wrong_answer", "routing-t3/lock_in.layer"


def wrong_answer(source: Source) -> Reading:
    """Return the model's answer at the analysed list length, or None if it is right or is not a number."""
    setup = next(source["setup"].itertuples())
    return rules.wrong_answer(Reading.of(setup), setup.failing_n)


def measured_ties(pick: Reading, measured: Iterable[str]) -> Reading:
    """Return a selected value, such as a layer, with only those of its near ties that were also measured."""
    known = set(map(from_text, measured))
    return replace(pick, ties={rival: gap for rival, gap in pick.ties.items() if rival in known})


class Lens:
    """One model's logit lens for one wrong answer. A method that is given no layer returns a reading of None."""

    def __init__(self, source: Source, wrong: int | None) -> None:
        self.source, self.wrong = source, wrong
        setup = self.table("setup").iloc[0]
        self.setup: dict[str, Any] = {name: None if value is pd.NA else value for name, value in setup.items()}
        self.cases = Cases(source.params.routing.stimuli)
        self.n = int(self.setup["failing_n"])
        self.p1 = self.cases.p1(self.n)
        self.layers = layer_numbers(source.layers)
        self._rows = {(row.case, row.layer, row.state): row for row in self.table("lens").itertuples()}

    def __contains__(self, case: Case) -> bool:
        return (case.id, 1, "d2") in self._rows

    def table(self, name: str) -> pd.DataFrame:
        """Return the rows of a stored table that were measured for this wrong answer."""
        return self.source[name][self.source[name]["wrong"] == to_text(self.wrong)]

    def stored(self, column: str | None = None) -> Reading:
        """Return a column of the `setup` row as a reading that leads back to that row. With no column it is None."""
        return Reading(column and self.setup[column]).from_rows(self.setup["row"])

    def digit(self, case: Case, layer: int | None, state: str) -> Reading:
        """Return the top digit at one of a layer's three `STATES`."""
        return self.stored() if layer is None else Reading.of(self._rows[case.id, layer, state])

    def margin(self, case: Case, layer: int | None, state: str = "d2") -> Reading:
        """Return the wrong answer's logit minus the right count's, or None if both begin with the same token."""
        row = self._rows[case.id, layer, state] if layer else None
        return Reading(or_none(row.margin)).from_rows(row.row) if row else self.stored()

    def mlp_contribution(self, case: Case, layer: int | None) -> Reading:
        """Return how much a layer's MLP adds to the margin."""
        margins = self.margin(case, layer, "d1"), self.margin(case, layer, "d2")
        return propagate(lambda before, after: None if None in (before, after) else after - before, *margins)

    def label(self, layer: int | None, case: Case | None = None) -> Reading:
        """Return which sublayer of a layer writes or erases the wrong answer, by default on P1."""
        digits = (self.digit(case or self.p1, layer, state) for state in STATES)
        return self.stored() if layer is None else rules.label(self.setup["wrong_digit"], *digits)

    def lock_in_on(self, case: Case, digit: int | None) -> Reading:
        """Return the first layer from which this digit stays on top through the last layer."""
        return rules.lock_in(digit, [self.digit(case, layer, "d2") for layer in self.layers])

    @cached_property
    def lock_in(self) -> Reading:
        """The layer at which the wrong answer locks in on P1."""
        return self.lock_in_on(self.p1, self.setup["wrong_digit"])

    @property
    def intervened(self) -> Reading:
        """The layer that params.yaml names for interventions, or else the lock-in."""
        return self.stored("intervened") if self.setup["intervened"] else self.lock_in

    def numeric_from(self, case: Case) -> Reading:
        """Return the first layer whose top token in the whole vocabulary is made of digits."""
        numeric = {}
        for layer in self.layers:
            row = self._rows[case.id, layer, "d2"]
            reading = boolean_reading(row.numeric, row.numeric_gap, self.source.params.tie_window)
            numeric[layer] = reading.from_rows(row.row)
        return first_true(numeric)

    @cached_property
    def first_writer(self) -> Reading:
        """The first layer whose MLP writes the wrong answer, once the top token has become a number."""
        writes = {layer: self.label(layer).equals("mlp") for layer in self.layers}
        return self.numeric_from(self.p1).then(
            lambda start: first_true({layer: writes[layer] for layer in writes if start and layer >= start})
        )

    def position_cells(self, name: str, layer: Reading) -> Iterator[Cell]:
        """Yield a selected layer's number, and its depth as a percentage of the model's layers."""
        yield cell((name, "layer"), "exact", layer)
        yield cell(
            (name, "depth"), "depth", propagate(lambda number: number and 100 * number / len(self.layers), layer)
        )


def from_lens(cells_of: Callable[[Lens], Iterable[Cell]]) -> Derive:
    """Derive one seed's cells for the model's wrong answer, and for each wrong answer that nearly won."""

    @wraps(cells_of)
    def cells(source: Source) -> Iterator[Cell]:
        wrong = measured_ties(wrong_answer(source), source["setup"]["wrong"])
        return read_at(WRONG_ANSWER, wrong, lambda answer: cells_of(Lens(source, answer)))

    return cells
