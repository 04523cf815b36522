"""The parts of params.yaml that no paper owns. The catalog adds each paper's own."""

from string import Formatter
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveInt

from artifact.base.schema import Dtype, Name, NonEmptyDistinct, Section
from artifact.models.prompts import COMPLETION
from artifact.models.spec import ModelSpec

OWN = "own"  # The profile of a selection that has a researcher's own model.
Location = tuple[str | int, ...]
Conflict = tuple[Location, str]  # Values that are sound alone but not together: the one to change, and why.
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Extended(Section):
    """A section to which the papers add fields."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Roles(Extended):
    """Which models run which experiments."""

    def of(self, *roles: str) -> list[str]:
        return list(dict.fromkeys(model for role in roles or type(self).model_fields for model in getattr(self, role)))


class Profile(Extended):
    label: str
    expected: Literal["published", "reference", "nothing"]
    dtypes: NonEmptyDistinct[Dtype]
    seeds: NonEmptyDistinct[Seed]
    fp32_seeds: PositiveInt | None = None
    token_budget: int = Field(ge=1, le=16384)
    models: Roles


class Statistics(Section):
    resamples: int = Field(ge=100, le=100_000)
    confidence: float = Field(gt=0, lt=1)
    resample: Literal["prompts", "samples"]


class Tolerance(Section):
    within: NonNegativeFloat
    grounds: str


class Tolerances(Section):
    near_tie: Tolerance
    r2: Tolerance
    attention: Tolerance
    depth: Tolerance
    logit: Tolerance
    ratio: Tolerance
    probability: Tolerance
    accuracy: Tolerance
    layer: Tolerance
    count: Tolerance
    similarity: Tolerance
    error: Tolerance = Tolerance(within=0.06, grounds="The authors' two probes of one model differ by 0.058.")
    fp32: Tolerance = Tolerance(
        within=0.002, grounds="Five times the largest drift between fp32 runs with different kernels, 0.0004."
    )


def _frames_a_message(text: str) -> str:
    if [name for _, name, _, _ in Formatter().parse(text) if name is not None] != ["message"]:
        raise ValueError("the prompt must hold {message} exactly once, and no other placeholder")
    return text


class Params(Extended):
    models: dict[Name, ModelSpec]
    completion: Annotated[str, AfterValidator(_frames_a_message)] = COMPLETION
    tie_window: NonNegativeFloat
    statistics: Statistics
    profiles: dict[Name, Profile]
    tolerances: Tolerances
    claims: Extended
