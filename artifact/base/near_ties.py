"""A winner with its close rivals, and how values derived from it inherit them."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

Value = int | float | str | None
RowRefs = frozenset[tuple[str, int]]  # Each is a table's name and an index in it.
MAX_TIES_FOLLOWED = 3  # Following a rival may cost more passes of the model.


@dataclass(frozen=True)
class Reading:
    """`ties` maps each value that nearly came out instead to how many logits it fell short."""

    value: Any
    ties: dict[Any, float] = field(default_factory=dict)
    rows: RowRefs = field(default=frozenset(), compare=False, repr=False)  # The stored rows that it was derived from.
    reply: str = field(default="", compare=False, repr=False)  # Of a model's answer.

    @property
    def options(self) -> dict[Any, float]:
        """The winner, with a gap of 0, and then its rivals."""
        return {self.value: 0.0} | self.ties

    def equals(self, value: Value) -> "Reading":
        """Return whether this reading is `value`, with the other outcome as a rival if a tie would give it."""
        return propagate(lambda own: own == value, self)

    def then(self, rule: Callable[[Any], "Reading"]) -> "Reading":
        """Apply a rule that returns a reading. An outcome that takes two ties gets the larger of their gaps."""
        outcomes = {value: rule(value) for value in self.options}
        rivals = [
            (rival, max(gap, further))
            for value, gap in self.options.items()
            for rival, further in outcomes[value].options.items()
        ]
        return with_ties(outcomes[self.value].value, rivals, self.rows | outcomes[self.value].rows)

    def closest(self) -> "Reading":
        """Return this reading with only the rivals that are followed up."""
        return replace(self, ties=dict(sorted(self.ties.items(), key=lambda tie: tie[1])[:MAX_TIES_FOLLOWED]))

    def columns(self, prefix: str = "") -> dict[str, str]:
        ties = "|".join(f"{to_text(rival)}:{gap:.4g}" for rival, gap in self.ties.items())
        return {f"{prefix}value": to_text(self.value), f"{prefix}ties": ties}

    def answer_columns(self) -> dict[str, str]:
        return self.columns() | {"reply": self.reply}

    def from_rows(self, *rows: tuple[str, int]) -> "Reading":
        return replace(self, rows=frozenset(rows))

    @classmethod
    def of(cls, row: Any, prefix: str = "") -> "Reading":
        """Return the reading in a stored row, as `itertuples` gives it."""
        return cls.from_columns(getattr(row, f"{prefix}value"), getattr(row, f"{prefix}ties")).from_rows(row.row)

    @classmethod
    def from_columns(cls, value: str, ties: str) -> "Reading":
        pairs = [tie.rpartition(":") for tie in ties.split("|") if tie]
        return cls(from_text(value), {from_text(rival): float(gap) for rival, _, gap in pairs})


def with_ties(value: Any, rivals: Iterable[tuple[Any, float]], rows: RowRefs = frozenset()) -> Reading:
    """Keep each distinct rival once, at its smallest gap."""
    ties: dict[Value, float] = {}
    for rival, gap in sorted(rivals, key=lambda pair: pair[1]):
        if rival != value:
            ties.setdefault(rival, gap)
    return Reading(value, ties, rows)


def argmax(scores: Mapping[Any, float], window: float) -> Reading:
    """Return the key with the highest score. Keys that score within `window` of it are its rivals."""
    top = max(scores, key=scores.__getitem__)
    gaps = ((key, scores[top] - score) for key, score in scores.items())
    return with_ties(top, [(key, gap) for key, gap in gaps if gap <= window])


def boolean_reading(holds: bool, gap: float, window: float) -> Reading:
    """Return a truth value that held by `gap`. Its opposite is a rival if that is within `window`."""
    return Reading(holds, {not holds: gap} if gap <= window else {})


def propagate(rule: Callable[..., Any], *readings: Reading) -> Reading:
    """Apply a rule to the winners, and to every way that their ties could fall. For many readings, use `fold`."""
    outcomes = [
        (rule(*(value for value, _ in chosen)), max((gap for _, gap in chosen), default=0.0))
        for chosen in product(*(reading.options.items() for reading in readings))
    ]
    return with_ties(outcomes[0][0], outcomes, frozenset().union(*(reading.rows for reading in readings)))


def fold(step: Callable[[Any, Any, Any], Any], start: Any, readings: Mapping[Any, Reading]) -> Reading:
    """Run `step(result so far, key, value)` over readings in order, following any number of their ties."""
    result = Reading(start)
    for key, reading in readings.items():
        result = propagate(lambda so_far, value, key=key: step(so_far, key, value), result, reading)
    return result


def first_true(truths: Mapping[Any, Reading]) -> Reading:
    """Return the first key whose reading is true, or None."""
    return fold(lambda found, key, holds: key if found is None and holds else found, None, truths)


def to_text(value: Value) -> str:
    if value is None:
        return "none"
    return f"{round(value, 4) + 0.0:.10g}" if isinstance(value, float) else str(value)


def from_text(text: str) -> Value:
    if text == "none":
        return None
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else number


def integers(reply: str) -> list[int]:
    """The whole integers in a reply: `10.` gives 10, and `3rd` gives nothing."""
    return [int(digits) for digits in re.findall(r"\b[0-9]+\b", reply)]


def first_integer(reply: str) -> int | None:
    return next(iter(integers(reply)), None)


def last_integer(reply: str) -> int | None:
    return next(reversed(integers(reply)), None)


def has_answered(reply: str) -> bool:
    """Whether no further token can change the reply's first integer."""
    return re.search(r"\b[0-9]+[^\w\ufffd]", reply) is not None
