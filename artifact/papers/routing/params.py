"""The `routing` section of params.yaml."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from artifact.base.schema import Depths, Distinct, Name, NonEmptyDistinct, Section, Tokens, Word, template
from artifact.models.families import FAMILIES
from artifact.models.spec import ModelSpec
from artifact.study.params import Conflict, Params, Profile

LONGEST_LIST = 100
LONGEST_ANALYSED = 20  # Lists that the lens, the probe or an ablation reads.
PROBE_TO = 15  # The longest list of repeated words in the paper's probe.
FAILING_MODELS = ("llama-1b", "llama-3b", "qwen-1.5b")  # Those that fail P1 in the paper.
NAMED_FORMATS = ("space", "comma", "newline", "pipe")

Length = Annotated[int, Field(ge=1, le=LONGEST_LIST)]
Analysed = Annotated[int, Field(ge=1, le=LONGEST_ANALYSED)]
Template = Annotated[str, template("list", optional=("word", "hint"))]


class Format(Section):
    joiner: str = Field(min_length=1)
    hint: str


class StimulusParams(Section):
    repeated: Template
    unique: Template
    paraphrases: dict[Name, Template]
    reasoning: dict[Name, Template]
    formats: dict[Name, Format]
    word: Word
    n: int = Field(ge=2, le=LONGEST_ANALYSED)
    intruder_index: int = Field(ge=0)
    intruders: NonEmptyDistinct[Word]
    most_intruders: PositiveInt
    threshold_lengths: Distinct[Length]
    unique_words: NonEmptyDistinct[Word] = Field(min_length=LONGEST_ANALYSED)
    symbols: Distinct[Word]
    lengths: NonEmptyDistinct[Length]

    @model_validator(mode="after")
    def _consistent(self) -> "StimulusParams":
        names = ["original", "unique", *self.paraphrases, *self.reasoning]
        if len(set(names)) < len(names):
            raise ValueError(
                "paraphrases and reasoning prompts need names of their own, other than original and unique"
            )
        if missing := [name for name in NAMED_FORMATS if name not in self.formats]:
            raise ValueError(f"the paper's exhibits need the format '{missing[0]}'")
        if self.intruder_index >= self.n or self.most_intruders > min([self.n, *self.threshold_lengths]):
            raise ValueError("intruder_index and most_intruders must fit in the lists; lower them")
        if self.word in [*self.intruders, *self.symbols]:
            raise ValueError(f"'{self.word}' is the counted word; take it out of intruders and symbols")
        return self


class Method(Section):
    answer_tokens: Tokens
    sweep_tokens: Tokens
    greatest_digit: int = Field(ge=2, le=999)
    ridge_alpha: PositiveFloat
    probe_from: Analysed
    probe_unique_to: Analysed
    early_depth: float = Field(gt=0, le=100)


class ModelParams(Section):
    failing_n: Annotated[int, Field(ge=2, le=LONGEST_ANALYSED)] | None
    intervened: PositiveInt | None
    table_5_layer: PositiveInt | None
    early: PositiveInt | None
    writer_lengths: NonEmptyDistinct[Analysed] | None
    ablation_lengths: NonEmptyDistinct[Analysed] | None
    probe_repeated_to: Analysed
    repetition_penalty: PositiveFloat | None

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        """In format 1, `writer` named both layers."""
        if isinstance(values, dict) and "writer" in values:
            others = {name: value for name, value in values.items() if name != "writer"}
            return others | {"intervened": values["writer"], "table_5_layer": None}
        return values


class ReadingParams(Section):
    over_attended: PositiveFloat
    early_layers: Depths = Depths(first=1, last=8, of=28)
    middle_layers: Depths = Depths(first=8, last=11, of=16)
    late_layers: Depths


class RoutingParams(Section):
    stimuli: StimulusParams
    method: Method
    models: dict[Name, ModelParams]
    reading: ReadingParams

    @model_validator(mode="after")
    def _probe_has_prompts(self) -> "RoutingParams":
        last = min([self.method.probe_unique_to, *(own.probe_repeated_to for own in self.models.values())])
        if last < self.method.probe_from + 2:
            raise ValueError("a probe needs at least three lengths; lower method.probe_from")
        return self


class RoutingSamples(Section):
    every_seed: bool
    reasoning_tokens: Tokens


def full_seeds(profile: Profile) -> list[int]:
    """Return the seeds under which every experiment runs. Table 1 and the localisation run under all."""
    return profile.seeds if profile.routing.every_seed else profile.seeds[:1]


def conflicts(params: Params) -> Iterator[Conflict]:
    for (key, own), site in product(params.routing.models.items(), ("intervened", "table_5_layer", "early")):
        if key in params.models and (getattr(own, site) or 0) > params.models[key].layers:
            yield ("routing", "models", key, site), f"the model has only {params.models[key].layers} layers"


def adopt(values: dict[str, Any], key: str, spec: ModelSpec, answer_prefix: str) -> None:
    """Leave every layer and length of a new model to be found. It borrows nothing that the paper found on its own."""
    if not FAMILIES[spec.family].vision:
        found = dict.fromkeys(ModelParams.model_fields) | {"probe_repeated_to": PROBE_TO}
        values["routing"]["models"].setdefault(key, found)


def shorten_replies(values: dict[str, Any], tokens: int) -> None:
    values["routing"]["method"] |= {"answer_tokens": tokens, "sweep_tokens": tokens}
