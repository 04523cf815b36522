"""The section `followup` of a profile."""

from typing import Annotated

from pydantic import Field, PositiveInt, model_validator

from artifact.base.schema import Name, NonEmptyDistinct, Section, Word, template

DIGITS = range(1, 10)  # Every tokenizer has one token for each.
FORMATS = {"commas": ", ", "spaces": " "}
# Where a probe is tested: each format in the fitted wording, and spaces in the bare one.
SETTINGS = {"commas": "with commas", "spaces": "with spaces", "bare": "with spaces, bare"}
SomeWords = Annotated[dict[Word, Word], Field(min_length=2)]  # Each with its plural.
SomeCounts = Annotated[NonEmptyDistinct[Annotated[int, Field(ge=2, le=DIGITS[-1])]], Field(min_length=3)]


class Words(Section):
    fit: SomeWords
    test: SomeWords

    @model_validator(mode="after")
    def _apart(self) -> "Words":
        if self.fit.keys() & self.test.keys():
            raise ValueError("a word is under both fit and test; remove one")
        return self


class Counts(Section):
    fit: SomeCounts
    test: SomeCounts

    @model_validator(mode="after")
    def _apart(self) -> "Counts":
        if {*self.fit} & {*self.test}:
            raise ValueError("a count is under both fit and test; remove one")
        return self


class Followup(Section):
    # All is fitted on the first.
    wordings: dict[Name, Annotated[str, template("list", optional=("word", "words"))]] = Field(min_length=2)
    bare: Name  # The wording whose replies get no answer prefix.
    words: Words
    counts: Counts
    fillers: NonEmptyDistinct[Word]
    draws: PositiveInt  # Of the fillers' places, for each word and count.
    pairs: int = Field(ge=2)  # For each wording and format.
    steps: PositiveInt  # Of the integrated gradients.
    leaders: int = Field(ge=2)
    kept: float = Field(gt=0, le=1)  # The share of the effect that a circuit must keep.
    random: PositiveInt  # Sets or directions, for each prompt.
    depths: int = Field(ge=2)  # At most so many layers are tried, evenly spaced.
    texts: NonEmptyDistinct[Annotated[str, Field(pattern=r"\S\s+\S")]]

    @model_validator(mode="after")
    def _fillers_are_not_counted(self) -> "Followup":
        if {*self.fillers} & {*self.words.fit, *self.words.test}:
            raise ValueError("a filler is also a word that is counted; change one")
        return self

    @model_validator(mode="after")
    def _wordings_can_name_cells(self) -> "Followup":
        if any("." in name or name in ("all", "fit", "curve") for name in self.wordings):
            raise ValueError("a wording cannot be called all, fit or curve, nor have a dot in its name; rename it")
        return self

    @model_validator(mode="after")
    def _bare_is_a_later_wording(self) -> "Followup":
        if self.bare not in [*self.wordings][1:]:
            raise ValueError("`bare` must name one of the wordings after the first")
        return self

    @property
    def fitted_wording(self) -> str:
        return next(iter(self.wordings))
