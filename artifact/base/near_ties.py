"""Near ties: results that rounding on other hardware could have changed.

Many published values come from an argmax, such as the model's answer or the top digit under the logit lens. Suppose
that "8" beats "9" by only 0.05 logits. Another GPU may well answer 9, and that is not a failure to reproduce. So a
`Reading` holds the winner together with every runner-up that came within a window of it, and the gap to each:

    >>> answer = argmax({7: 10.0, 8: 14.05, 9: 14.0}, window=0.25)
    >>> answer.value, list(answer.ties)
    (8, [9])

Whatever is computed from a reading inherits its ties. If the true count is 9, this answer is wrong, but was 0.05 logits
from being right:

    >>> answer.equals(9).columns()
    {'value': 'False', 'ties': 'True:0.05'}

`propagate` does this for any function of a few readings, by trying every way that their ties could fall, and `fold`
does it for a long sequence. An outcome that needs several ties to flip gets the largest of their gaps. When a run is
verified, an expected value that is one of our runners-up gets the status `near-tie` instead of `differs`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

Value = int | float | str | None
RowRefs = frozenset[tuple[str, int]]  # Stored rows, each as a table's name and an index in that table.
MAX_TIES_FOLLOWED = 3  # Following up a runner-up may cost more forward passes.


@dataclass(frozen=True)
class Reading:
    """A measured value, with the other values that it nearly was.

    - `value` is the winner.
    - `ties` maps each runner-up to its gap: how many logits it fell short by.
    - `rows` names the stored rows that the value was derived from.
    - `reply` is the generated text, if the value is a model's answer.
    """

    value: Any
    ties: dict[Any, float] = field(default_factory=dict)
    rows: RowRefs = field(default=frozenset(), compare=False, repr=False)
    reply: str = field(default="", compare=False, repr=False)

    @property
    def options(self) -> dict[Any, float]:
        """The gap of every possible value: first the winner, with a gap of 0, and then the runners-up."""
        return {self.value: 0.0} | self.ties

    def equals(self, value: Value) -> "Reading":
        """Return whether this reading is `value`. The opposite outcome is a runner-up if a tie would give it."""
        return propagate(lambda option: option == value, self)

    def then(self, rule: Callable[[Any], "Reading"]) -> "Reading":
        """Apply a rule that itself returns a reading, to the winner and to each runner-up.

        For example, the rule may measure something at the layer that this reading selects. An outcome that needs a tie
        to flip in both steps gets the larger of the two gaps.
        """
        outcomes = {value: rule(value) for value in self.options}
        runners_up = []
        for value, gap in self.options.items():
            runners_up += [(runner_up, max(gap, further)) for runner_up, further in outcomes[value].options.items()]
        return with_ties(outcomes[self.value].value, runners_up, self.rows | outcomes[self.value].rows)

    def closest(self) -> "Reading":
        """Return this reading with only its `MAX_TIES_FOLLOWED` closest runners-up."""
        return replace(self, ties=dict(sorted(self.ties.items(), key=lambda tie: tie[1])[:MAX_TIES_FOLLOWED]))

    def columns(self, prefix: str = "") -> dict[str, str]:
        """Return the `value` and `ties` columns that store this reading. Ties are written as `9:0.05|7:0.2`."""
        ties = "|".join(f"{to_text(runner_up)}:{gap:.4g}" for runner_up, gap in self.ties.items())
        return {f"{prefix}value": to_text(self.value), f"{prefix}ties": ties}

    def answer_columns(self) -> dict[str, str]:
        """Return the columns that store a model's answer, which include the text of its reply."""
        return self.columns() | {"reply": self.reply}

    def from_rows(self, *rows: tuple[str, int]) -> "Reading":
        """Return a copy that names these stored rows as its origin."""
        return replace(self, rows=frozenset(rows))

    @classmethod
    def of(cls, row: Any, prefix: str = "") -> "Reading":
        """Return the reading in a stored row, as `DataFrame.itertuples` yields it."""
        return cls.from_columns(getattr(row, f"{prefix}value"), getattr(row, f"{prefix}ties")).from_rows(row.row)

    @classmethod
    def from_columns(cls, value: str, ties: str) -> "Reading":
        """Parse the two texts that `columns` wrote."""
        pairs = [tie.rpartition(":") for tie in ties.split("|") if tie]
        return cls(from_text(value), {from_text(runner_up): float(gap) for runner_up, _, gap in pairs})


def with_ties(value: Any, runners_up: Iterable[tuple[Any, float]], rows: RowRefs = frozenset()) -> Reading:
    """Build a reading from (value, gap) pairs. Each distinct runner-up is kept once, with its smallest gap."""
    ties: dict[Value, float] = {}
    for runner_up, gap in sorted(runners_up, key=lambda pair: pair[1]):
        if runner_up != value:
            ties.setdefault(runner_up, gap)
    return Reading(value, ties, rows)


def argmax(scores: Mapping[Any, float], window: float) -> Reading:
    """Return the key with the highest score. Keys that score within `window` of it are its runners-up."""
    top = max(scores, key=scores.__getitem__)
    gaps = ((key, scores[top] - score) for key, score in scores.items())
    return with_ties(top, [(key, gap) for key, gap in gaps if gap <= window])


def boolean_reading(holds: bool, gap: float, window: float) -> Reading:
    """Return a truth value that was decided by a margin of `gap`. Within `window`, its opposite is a runner-up."""
    return Reading(holds, {not holds: gap} if gap <= window else {})


def propagate(rule: Callable[..., Any], *readings: Reading) -> Reading:
    """Apply `rule` to the winners, and to every combination of runners-up.

    The number of combinations grows exponentially, so use `fold` for many readings.
    """
    outcomes = [
        (rule(*(value for value, _ in chosen)), max((gap for _, gap in chosen), default=0.0))
        for chosen in product(*(reading.options.items() for reading in readings))
    ]
    return with_ties(outcomes[0][0], outcomes, frozenset().union(*(reading.rows for reading in readings)))


def fold(step: Callable[[Any, Any, Any], Any], start: Any, readings: Mapping[Any, Reading]) -> Reading:
    """Reduce readings in order with `step(result so far, key, value)`, following all their ties.

    Equal intermediate results are merged after each step, which keeps a sum over hundreds of readings cheap.
    """
    result = Reading(start)
    for key, reading in readings.items():
        result = propagate(lambda so_far, value, key=key: step(so_far, key, value), result, reading)
    return result


def first_true(truths: Mapping[Any, Reading]) -> Reading:
    """Return the first key whose reading is true, or None."""
    return fold(lambda first, key, holds: key if first is None and holds else first, None, truths)


def to_text(value: Value) -> str:
    """Return a value as tables store it. Floats are rounded to four decimals, and None is "none"."""
    if value is None:
        return "none"
    return f"{round(value, 4) + 0.0:.10g}" if isinstance(value, float) else str(value)


def from_text(text: str) -> Value:
    """Parse what `to_text` wrote. A whole number becomes an int, and what is not a number stays text."""
    if text == "none":
        return None
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else number
