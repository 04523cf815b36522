"""The pydantic types and validators that the sections of params.yaml share."""

from string import Formatter
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

T = TypeVar("T")
Dtype = Literal["bf16", "fp32"]
DTYPES: tuple[Dtype, ...] = ("bf16", "fp32")


def _distinct(values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("a value appears twice; remove one")
    return values


Distinct = Annotated[list[T], AfterValidator(_distinct)]
NonEmptyDistinct = Annotated[list[T], Field(min_length=1), AfterValidator(_distinct)]
Word = Annotated[str, Field(pattern=r"^\S+$")]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]*$")]
ReplyLength = Annotated[int, Field(ge=1, le=4096)]  # The most tokens to generate in one reply.


def omitted_by_default(default: Any = None) -> Any:
    """Return an optional field that is left out of dumps while it has its default value."""
    return Field(default, exclude_if=lambda value: value == default)


class Section(BaseModel):
    """The base of every section of params.yaml. It is immutable, and rejects unknown keys.

    params.yaml shows every value that a run uses, so a field has a default only to read files that predate it.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def template(*required: str, optional: tuple[str, ...] = ()) -> Any:
    """Return a validator for a prompt template: each required placeholder appears once, and no unknown one does."""

    def check(text: str) -> str:
        used = [name for _, name, _, _ in Formatter().parse(text) if name is not None]
        if unknown := [name for name in used if name not in (*required, *optional)]:
            known = ", ".join(f"{{{name}}}" for name in (*required, *optional)) or "none"
            raise ValueError(f"unknown placeholder {{{unknown[0]}}}; this prompt takes: {known}")
        if wrong := [name for name in required if used.count(name) != 1]:
            raise ValueError(f"the prompt must contain {{{wrong[0]}}} exactly once")
        if text != text.strip():
            raise ValueError("chat templates trim a message, so remove the white space at its ends")
        return text

    return AfterValidator(check)


class Depths(Section):
    """Layers `first` to `last` of a model with `of` layers. Other models use the layers at the same relative depth."""

    first: int = Field(ge=0)
    last: int = Field(ge=0)
    of: int = Field(ge=1)

    @model_validator(mode="after")
    def _ordered(self) -> "Depths":
        if not self.first <= self.last <= self.of:
            raise ValueError("first, last and of must rise in that order")
        return self

    def layers(self, total: int) -> range:
        """Return the corresponding layers of a model that has `total` of them, both ends included."""
        return range(round(self.first * total / self.of), round(self.last * total / self.of) + 1)
