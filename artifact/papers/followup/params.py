"""The `followup` section of a profile, which docs/followup.md explains."""

from typing import Annotated, Generic, TypeVar

from pydantic import Field, PositiveInt, model_validator

from artifact.base.schema import Name, NonEmptyDistinct, Section, Word, template

T = TypeVar("T", bound=dict | list)
DIGITS = range(1, 10)  # Every tokenizer has one token for each.
FORMATS = {"commas": ", ", "spaces": " "}
# Where a probe is tested: each format in the fitted wording, and spaces in the bare one.
SETTINGS = {"commas": "with commas", "spaces": "with spaces", "bare": "with spaces, bare"}
SomeWords = Annotated[dict[Word, Word], Field(min_length=2)]  # Each with its plural.
SomeCounts = Annotated[NonEmptyDistinct[Annotated[int, Field(ge=2, le=DIGITS[-1])]], Field(min_length=3)]


class FitAndTest(Section, Generic[T]):
    """Words or counts: those that are used for fitting, and those that are held out for testing."""

    fit: T
    test: T

    @model_validator(mode="after")
    def _disjoint(self) -> "FitAndTest":
        if both := sorted({*self.fit} & {*self.test}):
            raise ValueError(f"{both[0]!r} is under both fit and test; remove one")
        return self


class Followup(Section):
    """The prompts, samples and search limits of the three follow-up experiments."""

    # Everything is fitted on the first wording.
    wordings: dict[Name, Annotated[str, template("list", optional=("word", "words"))]] = Field(min_length=2)
    bare: Name  # The wording whose replies get no answer prefix.
    words: FitAndTest[SomeWords]
    counts: FitAndTest[SomeCounts]
    fillers: NonEmptyDistinct[Word]
    draws: PositiveInt  # Random placements of the fillers, for each word and count.
    pairs: int = Field(ge=2)  # For each wording and format.
    steps: PositiveInt  # Interpolation steps of integrated gradients.
    leaders: int = Field(ge=2)
    kept: float = Field(gt=0, le=1)  # The share of the effect that a circuit must keep.
    random: PositiveInt  # Random control sets or directions, for each prompt.
    depths: int = Field(ge=2)  # At most so many layers are tried, evenly spaced.
    texts: NonEmptyDistinct[Annotated[str, Field(pattern=r"\S\s+\S")]]

    @model_validator(mode="after")
    def _consistent(self) -> "Followup":
        if {*self.fillers} & {*self.words.fit, *self.words.test}:
            raise ValueError("a filler is also a word that is counted; change one")
        # A wording's name becomes part of its cells' names.
        if any("." in name or name in ("all", "fit", "curve") for name in self.wordings):
            raise ValueError("a wording cannot be called all, fit or curve, nor have a dot in its name; rename it")
        if self.bare not in [*self.wordings][1:]:
            raise ValueError("`bare` must name one of the wordings after the first")
        return self

    @property
    def fitted_wording(self) -> str:
        """The name of the wording on which everything is fitted."""
        return next(iter(self.wordings))
