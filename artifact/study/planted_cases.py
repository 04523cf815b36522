"""The cases on which a paper's rules are calibrated: models or cells for which the truth of each claim is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Truth = Literal["true", "elsewhere", "false", "untestable"]  # `elsewhere` is true, but not at the paper's place.
ClaimNumbers = tuple[int, ...]


@dataclass(frozen=True)
class PlantedCase:
    """A model that `artifact.calibration` builds from `mechanism` and `options`, or else a set of made-up `cells`."""

    name: str
    description: str
    truths: Mapping[int, Truth]  # By the claim's number.
    mechanism: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    cells: Mapping[str, Any] = field(default_factory=dict)  # By `exhibit:cell`, with `@fp32` for that precision.
    # What the paper's own test should find, for the claims on which its evidence is misleading.
    exhibits_show: Mapping[int, Truth] = field(default_factory=dict)

    def papers_truth(self, number: int) -> Truth:
        """Return what the paper's test of a claim should find. It looks only at the paper's tokens and layers."""
        return self.exhibits_show.get(number, "false" if self.truths[number] == "elsewhere" else self.truths[number])


def truths(
    true: ClaimNumbers = (), elsewhere: ClaimNumbers = (), false: ClaimNumbers = (), untestable: ClaimNumbers = ()
) -> dict[int, Truth]:
    """Return the truth of each claim by its number. `truths(true=(1,), false=(2,))` is `{1: "true", 2: "false"}`."""
    groups = zip(get_args(Truth), (true, elsewhere, false, untestable), strict=True)
    return dict(sorted((number, truth) for truth, numbers in groups for number in numbers))
