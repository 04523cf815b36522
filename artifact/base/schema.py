"""What the sections of params.yaml have in common."""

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
MOST_TOKENS = 4096
Tokens = Annotated[int, Field(ge=1, le=MOST_TOKENS)]  # Of one generated reply.


def omitted_by_default(default: Any = None) -> Any:
    """Return a field that most entries lack, and that is written out only where it is set."""
    return Field(default, exclude_if=lambda value: value == default)


class Section(BaseModel):
    """params.yaml shows every value that a run uses. A default is there only for files that predate its field."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def template(*required: str, optional: tuple[str, ...] = ()) -> Any:
    """A validator for a prompt: each required placeholder appears once, and no unknown one appears."""

    def check(text: str) -> str:
        found = [name for _, name, _, _ in Formatter().parse(text) if name is not None]
        for name in set(found) - {*required, *optional}:
            known = ", ".join(f"{{{each}}}" for each in (*required, *optional)) or "none"
            raise ValueError(f"unknown placeholder {{{name}}}; this prompt takes: {known}")
        for name in required:
            if found.count(name) != 1:
                raise ValueError(f"the prompt must hold {{{name}}} exactly once")
        if text != text.strip():
            raise ValueError("chat templates trim a message, so remove the white space at its ends")
        return text

    return AfterValidator(check)


class Depths(Section):
    """Layers of a model with `of` layers. Another model takes the layers at the same depths."""

    first: int = Field(ge=0)
    last: int = Field(ge=0)
    of: int = Field(ge=1)

    @model_validator(mode="after")
    def _ordered(self) -> "Depths":
        if not self.first <= self.last <= self.of:
            raise ValueError("first, last and of must rise in that order")
        return self

    def layers(self, total: int) -> range:
        return range(round(self.first * total / self.of), round(self.last * total / self.of) + 1)
