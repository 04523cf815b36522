"""A winner with its close rivals, and how values derived from it inherit them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

Value = int | float | str | None


@dataclass(frozen=True)
class Reading:
    """`ties` maps each value that nearly came out instead to how many logits it fell short."""

    value: Any
    ties: dict[Any, float] = field(default_factory=dict)

    def columns(self) -> dict[str, str]:
        return {"value": show(self.value), "ties": "|".join(f"{show(v)}:{gap:.4g}" for v, gap in self.ties.items())}

    @classmethod
    def from_columns(cls, value: str, ties: str) -> "Reading":
        pairs = [tie.rpartition(":") for tie in ties.split("|") if tie]
        return cls(parse(value), {parse(rival): float(gap) for rival, _, gap in pairs})


def with_rivals(value: Value, rivals: list[tuple[Value, float]]) -> Reading:
    """Keep each distinct rival once, at its smallest gap."""
    ties: dict[Value, float] = {}
    for rival, gap in sorted(rivals, key=lambda pair: pair[1]):
        if rival != value:
            ties.setdefault(rival, gap)
    return Reading(value, ties)


def derive(rule: Callable[..., Value], *readings: Reading) -> Reading:
    """Apply a rule to the winners, and again with any one or two ties gone the other way."""
    winners = [reading.value for reading in readings]
    swaps = [(index, rival, gap) for index, reading in enumerate(readings) for rival, gap in reading.ties.items()]
    rivals = []
    for chosen in [*combinations(swaps, 1), *combinations(swaps, 2)]:
        values = winners.copy()
        for index, rival, _ in chosen:
            values[index] = rival
        rivals.append((rule(*values), max(chosen[0][2], chosen[-1][2])))
    return with_rivals(rule(*winners), rivals)


def show(value: Value) -> str:
    if value is None:
        return "none"
    return f"{round(value, 4) + 0.0:.10g}" if isinstance(value, float) else str(value)


def parse(text: str) -> Value:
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
