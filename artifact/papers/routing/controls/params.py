"""The `controls` section of params.yaml."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from artifact.base.schema import NonEmptyDistinct, Section, Word
from artifact.papers.routing.params import LONGEST_ANALYSED


def _date(text: str) -> str:
    datetime.strptime(text, "%d %b %Y")
    return text


class ControlParams(Section):
    list_length: int = Field(ge=5, le=LONGEST_ANALYSED)
    digit: int = Field(ge=0, le=9)
    long_n: int = Field(ge=10, le=LONGEST_ANALYSED)
    words: NonEmptyDistinct[Word]
    dates: NonEmptyDistinct[Annotated[str, AfterValidator(_date)]]
