"""The `followup` section of a profile, which docs/followup.md explains."""

from typing import Annotated, Generic, TypeVar

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from artifact.base.schema import Name, NonEmptyDistinct, Section, Word, template

T = TypeVar("T", bound=dict | list)
COUNTS = range(2, 10)  # The counts that are tested. Every tokenizer has one token for each.
FORMATS = {"commas": ", ", "spaces": " "}
Wording = Annotated[str, template("list", optional=("word", "words"))]
SomeWords = Annotated[dict[Word, Word], Field(min_length=2)]  # Each with its plural.
SomeCounts = Annotated[NonEmptyDistinct[Annotated[int, Field(ge=COUNTS[0], le=COUNTS[-1])]], Field(min_length=3)]


class FitAndTest(Section, Generic[T]):
    """Words or counts: those that are used for fitting, and those that are held out for testing."""

    fit: T
    test: T

    @model_validator(mode="after")
    def _disjoint(self) -> "FitAndTest":
        if both := sorted({*self.fit} & {*self.test}):
            raise ValueError(f"{both[0]!r} is under both fit and test; remove one")
        return self


class Subspaces(Section):
    """The subspaces within which `followup-use` sets the count, and how they are trained."""

    ranks: NonEmptyDistinct[Annotated[int, Field(ge=1, le=len(COUNTS))]] = Field(default=[1, 2, 4, 8])
    steps: PositiveInt = 16
    learning_rate: PositiveFloat = 0.1


class Repair(Section):
    """The prompts on which `followup-repair` trains its vectors, how it trains them, and what it compares them with."""

    wordings: dict[Name, Wording] = Field(default={})  # It is trained on these, and on the follow-up's first wording.
    validation_wordings: dict[Name, Wording] = Field(default={})  # Without any, the follow-up's first one serves.
    sizes: NonEmptyDistinct[PositiveInt] = Field(default=[1, 4])  # The numbers of vectors to try.
    enough: float = Field(
        default=0.95, gt=0, le=1
    )  # The first size with this accuracy on the validation lists is chosen.
    depth: float = Field(default=0.67, gt=0, le=1)  # The vectors are evenly spaced over this share of the layers.
    steps: PositiveInt = 60
    learning_rate: PositiveFloat = 0.06  # Relative to the size of the states that are edited.
    lora_learning_rate: PositiveFloat = 0.06
    longest: int = Field(default=15, ge=COUNTS[-1], le=99)  # The longest list in the bare wording.
    in_parts: Wording = "Count the {words} in each part of this list, then add up the counts.\n{list}"
    # For each model that has a stored repair in paper_tables/reference/, the SHA-256 of that file.
    stored: dict[Name, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field(default={})


class Followup(Section):
    """The prompts, samples and search limits of the three follow-up experiments."""

    # Choices are made on the first wording, and the others are only for testing.
    wordings: dict[Name, Wording] = Field(min_length=2)
    bare: Name  # The wording whose replies get no answer prefix.
    words: FitAndTest[SomeWords]  # The last quarter of the fit words is kept for validation.
    counts: FitAndTest[SomeCounts]
    fillers: NonEmptyDistinct[Word]
    padding: Word = "big"  # An adjective, which lengthens a list without adding an item.
    draws: PositiveInt  # Random placements of the fillers, for each word and count.
    pairs: int = Field(ge=2)  # For each wording and kind of pair.
    steps: PositiveInt  # Interpolation steps of integrated gradients.
    leaders: int = Field(ge=2)  # How many of the heads that attribution ranks highest are patched for real.
    kept: float = Field(gt=0, le=1)  # The share of the effect that the chosen heads must carry.
    random: PositiveInt  # Random sets of heads, for each prompt.
    depths: int = Field(ge=2)  # At most so many layers are tried, evenly spaced.
    texts: NonEmptyDistinct[Annotated[str, Field(pattern=r"\S\s+\S")]]
    subspaces: Subspaces = Subspaces()
    repair: Repair = Repair()

    @model_validator(mode="after")
    def _consistent(self) -> "Followup":
        if {*self.fillers, self.padding} & {*self.words.fit, *self.words.test}:
            raise ValueError("a filler or the padding is also a word that is counted; change one")
        # A wording's name becomes part of its cells' names.
        if any("." in name or name in ("all", "fit", "curve") for name in self.wordings):
            raise ValueError("a wording cannot be called all, fit or curve, nor have a dot in its name; rename it")
        if self.bare not in [*self.wordings][1:]:
            raise ValueError("`bare` must name one of the wordings after the first")
        listed = [self.wordings, self.repair.wordings, self.repair.validation_wordings]
        if len({*self.templates.values()}) < sum(map(len, listed)):
            raise ValueError("two wordings have the same name or text, so one would not be held out; change one")
        return self

    @property
    def templates(self) -> dict[str, str]:
        """Every wording, by name."""
        return self.wordings | self.repair.wordings | self.repair.validation_wordings

    @property
    def fitted_wording(self) -> str:
        """The name of the wording on which choices are made."""
        return next(iter(self.wordings))

    @property
    def test_wordings(self) -> list[str]:
        """The wordings that are only for testing. The bare one is tested apart, unless there is no other."""
        return [name for name in [*self.wordings][1:] if name != self.bare] or [self.bare]

    def words_of(self, split: str) -> list[str]:
        """Return the words of the split `fit`, `validation` or `test`."""
        fit, held_out = [*self.words.fit], max(1, len(self.words.fit) // 4)
        return {"fit": fit[:-held_out], "validation": fit[-held_out:], "test": [*self.words.test]}[split]
