"""The sections of params.yaml that belong to no paper. `artifact.catalog.params` adds each paper's sections."""

from string import Formatter
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveInt

from artifact.base.schema import Dtype, Name, NonEmptyDistinct, Section
from artifact.models.prompts import COMPLETION
from artifact.models.spec import ModelSpec

OWN = "own"  # The name that a profile gets when it runs a researcher's own model.
Location = tuple[str | int, ...]  # The keys that lead to a value in params.yaml.
Conflict = tuple[Location, str]  # For values that are valid alone but not together: the one to change, and why.
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Extended(Section):
    """A section to which the papers add fields, so that a type checker cannot know all its attributes."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Roles(Extended):
    """A profile's lists of models. Each list is a role, and each experiment measures the models of some roles."""

    def of(self, *roles: str) -> list[str]:
        """Return the keys of the models in these roles, or in all roles if none is given, without repeats."""
        return list(dict.fromkeys(model for role in roles or type(self).model_fields for model in getattr(self, role)))


class Profile(Extended):
    """A named choice of models, precisions, seeds and sample sizes, such as `small` or `paper`."""

    label: str
    expected: Literal["published", "reference", "nothing"]
    dtypes: NonEmptyDistinct[Dtype]
    seeds: NonEmptyDistinct[Seed]
    fp32_seeds: PositiveInt | None = None
    token_budget: int | None = Field(ge=1, le=32768)
    models: Roles

    def sample_seeds(self, dtype: Dtype) -> list[int]:
        """Return the seeds that draw samples. In fp32, `fp32_seeds` can limit them to the first few."""
        return self.seeds[: self.fp32_seeds] if dtype == "fp32" else self.seeds


class Statistics(Section):
    """How bootstrap confidence intervals are computed."""

    resamples: int = Field(ge=100, le=100_000)
    confidence: float = Field(gt=0, lt=1)
    resample: Literal["prompts", "samples"]


class Tolerance(Section):
    """How far a value may be from the expected one, and the reason for that limit."""

    within: NonNegativeFloat
    grounds: str


class Tolerances(Section):
    """The tolerance for each kind of value."""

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
    """The whole of params.yaml."""

    models: dict[Name, ModelSpec]
    completion: Annotated[str, AfterValidator(_frames_a_message)] = COMPLETION
    tie_window: NonNegativeFloat
    statistics: Statistics
    profiles: dict[Name, Profile]
    tolerances: Tolerances
    claims: Extended
