"""A stored lens, read by the paper's definitions."""

from functools import cached_property
from typing import Any

import pandas as pd

from artifact.exhibits.cells import or_none
from artifact.exhibits.exhibit import Source
from artifact.readings import Reading, derive
from artifact.routing import rules
from artifact.routing.stimuli import Case, Cases

MECHANISM = "routing-mechanism"
FAILING_MODELS = ("llama-1b", "llama-3b", "qwen-1.5b")
STATES = ("d0", "d1", "d2")


class Lens:
    def __init__(self, source: Source) -> None:
        setup = source["setup"].iloc[0]
        self.setup: dict[str, Any] = {name: None if value is pd.NA else value for name, value in setup.items()}
        self.cases = Cases(source.params.routing.stimuli)
        self.n, self.wrong_digit = int(self.setup["failing_n"]), self.setup["wrong_digit"]
        self.p1 = self.cases.p1(self.n)
        self.layers = range(1, source.layers + 1)
        self._rows = {(row.case, row.layer, row.state): row for row in source["lens"].itertuples()}

    def digit(self, case: Case, layer: int | None, state: str) -> Reading:
        if layer is None:
            return Reading(None)
        row = self._rows[case.id, layer, state]
        return Reading.from_columns(row.value, row.ties)

    def margin(self, case: Case, layer: int, state: str = "d2") -> float | None:
        return or_none(self._rows[case.id, layer, state].margin)

    def mlp_contribution(self, case: Case) -> float | None:
        if (writer := self.setup["writer"]) is None:
            return None
        before, after = self.margin(case, writer, "d1"), self.margin(case, writer, "d2")
        return None if before is None or after is None else after - before

    def label(self, layer: int | None) -> Reading:
        digits = (self.digit(self.p1, layer, state) for state in STATES)
        return derive(lambda *each: rules.label(self.wrong_digit, *each), *digits)

    def lock_in_on(self, case: Case, digit: int | None) -> Reading:
        return derive(lambda *d2: rules.lock_in(digit, d2), *(self.digit(case, layer, "d2") for layer in self.layers))

    def depth(self, layer: Reading) -> Reading:
        return derive(lambda number: rules.depth(number, len(self.layers)), layer)

    @cached_property
    def wrong_answer(self) -> Reading:
        answer = Reading.from_columns(self.setup["value"], self.setup["ties"])
        return derive(lambda value: None if value == self.n else value, answer)

    @cached_property
    def lock_in(self) -> Reading:
        return self.lock_in_on(self.p1, self.wrong_digit)

    @cached_property
    def numeric_from(self) -> Reading:
        """The first layer whose top token in the whole vocabulary is made of digits."""
        return Reading(next((layer for layer in self.layers if self._rows[self.p1.id, layer, "d2"].numeric), None))

    @cached_property
    def first_writer(self) -> Reading:
        """The first layer from there on whose MLP writes the wrong answer."""
        layers = self.layers[self.numeric_from.value - 1 :] if self.numeric_from.value else []
        return derive(
            lambda *labels: layers[labels.index("mlp")] if "mlp" in labels else None, *map(self.label, layers)
        )
