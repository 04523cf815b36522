"""What a paper declares for calibration: cases in which the truth of its claims is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Truth = Literal["true", "elsewhere", "false", "untestable"]  # `elsewhere` is true, but not at the paper's place.


@dataclass(frozen=True)
class PlantedCase:
    """A model that `artifact.calibration` builds from `mechanism` and `options`, or else constructed `cells`."""

    name: str
    description: str
    truths: Mapping[int, Truth]  # By the claim's number.
    mechanism: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    cells: Mapping[str, Any] = field(default_factory=dict)  # By `exhibit:cell`, with `@fp32` for that precision.
    exhibits_show: Mapping[int, Truth] = field(default_factory=dict)  # Where the paper's evidence is not the truth.

    def papers_truth(self, number: int) -> Truth:
        """Return whether the model gives the paper's evidence. It looks only at its own place."""
        return self.exhibits_show.get(number, "false" if self.truths[number] == "elsewhere" else self.truths[number])


def truths(
    true: tuple[int, ...] = (),
    elsewhere: tuple[int, ...] = (),
    false: tuple[int, ...] = (),
    untestable: tuple[int, ...] = (),
) -> dict[int, Truth]:
    named: dict[Truth, tuple[int, ...]] = {
        "true": true,
        "elsewhere": elsewhere,
        "false": false,
        "untestable": untestable,
    }
    return dict(sorted((number, truth) for truth, numbers in named.items() for number in numbers))
