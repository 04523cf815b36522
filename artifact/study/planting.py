"""What a paper declares for calibration: cases in which the truth of its claims is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Truth = Literal["true", "false", "untestable"]


@dataclass(frozen=True)
class Planted:
    """A model that `artifact.calibration` builds from `mechanism` and `options`, or else constructed `cells`."""

    name: str
    description: str
    truths: Mapping[int, Truth]  # By the claim's number.
    mechanism: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    cells: Mapping[str, Any] = field(default_factory=dict)  # By `exhibit:cell`, with `@fp32` for that precision.


def truths(
    true: tuple[int, ...] = (), false: tuple[int, ...] = (), untestable: tuple[int, ...] = ()
) -> dict[int, Truth]:
    named: dict[Truth, tuple[int, ...]] = {"true": true, "false": false, "untestable": untestable}
    return dict(sorted((number, truth) for truth, numbers in named.items() for number in numbers))
