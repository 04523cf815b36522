"""The `routing` and `controls` sections of params.yaml, and the routing paper's part of each profile."""

from collections.abc import Iterator
from datetime import datetime
from itertools import product
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from artifact.base.schema import Depths, Distinct, Name, NonEmptyDistinct, ReplyLength, Section, Word, template
from artifact.models.spec import ModelSpec
from artifact.study.params import Conflict, Params, Profile

LONGEST_LIST = 100
LONGEST_ANALYSED = 20  # The longest list that the logit lens, the probe or an ablation is applied to.
PROBE_TO = 15  # The longest list of repeated words in the paper's probe.
FAILING_MODELS = ("llama-1b", "llama-3b", "qwen-1.5b")  # Those that fail P1 in the paper.
NAMED_FORMATS = ("space", "comma", "newline", "pipe")

Length = Annotated[int, Field(ge=1, le=LONGEST_LIST)]
Analysed = Annotated[int, Field(ge=1, le=LONGEST_ANALYSED)]
Template = Annotated[str, template("list", optional=("word", "hint"))]


class Format(Section):
    """How a list is written: the text between its items, and the words with which the prompt describes that."""

    joiner: str = Field(min_length=1)
    hint: str


class StimulusParams(Section):
    """The prompts' wording, and the words and lengths of their lists."""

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


class RoutingMethod(Section):
    """The settings of decoding, the logit lens and the probe, which are the same for every model."""

    answer_tokens: ReplyLength
    sweep_tokens: ReplyLength
    greatest_digit: int = Field(ge=2, le=999)
    ridge_alpha: PositiveFloat
    probe_from: Analysed
    probe_unique_to: Analysed
    early_depth: float = Field(gt=0, le=100)


class ModelParams(Section):
    """The layers and lengths at which one model is analysed. None lets the run find the value."""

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


class RoutingReading(Section):
    """How stored measurements are summarised. Changing these reruns no model."""

    over_attended: PositiveFloat
    early_layers: Depths = Depths(first=1, last=8, of=28)
    middle_layers: Depths = Depths(first=8, last=11, of=16)
    late_layers: Depths


class UniqueControlParams(Section):
    """The list lengths of the author's two unpublished experiments on P3. The defaults serve older parameter files."""

    lengths: NonEmptyDistinct[Analysed] = Field(default=[5, 6, 7, 8, 9, 10, 11, 12, 15, 20])
    patched_lengths: NonEmptyDistinct[Analysed] = Field(default=[6, 7, 8, 9, 10, 11, 12])


class RoutingParams(Section):
    """The whole `routing` section."""

    stimuli: StimulusParams
    method: RoutingMethod
    models: dict[Name, ModelParams]
    reading: RoutingReading
    unique_controls: UniqueControlParams = UniqueControlParams()

    @model_validator(mode="after")
    def _probe_has_prompts(self) -> "RoutingParams":
        last = min([self.method.probe_unique_to, *(settings.probe_repeated_to for settings in self.models.values())])
        if last < self.method.probe_from + 2:
            raise ValueError("a probe needs at least three lengths; lower method.probe_from")
        return self


class RoutingSamples(Section):
    """A profile's `routing` section: whether every seed runs everything, and how long reasoning may be."""

    every_seed: bool
    reasoning_tokens: ReplyLength


def _date(text: str) -> str:
    datetime.strptime(text, "%d %b %Y")
    return text


class ControlParams(Section):
    """The `controls` section of params.yaml: the lengths, words and dates that the paper did not try."""

    list_length: int = Field(ge=5, le=LONGEST_ANALYSED)
    digit: int = Field(ge=0, le=9)
    long_n: int = Field(ge=10, le=LONGEST_ANALYSED)
    words: NonEmptyDistinct[Word]
    dates: NonEmptyDistinct[Annotated[str, AfterValidator(_date)]]


class RoutingControlSamples(Section):
    """The routing paper's sample sizes under a profile's `controls`."""

    words: PositiveInt
    lists: int = Field(ge=1, le=10_000)
    mixed: int = Field(default=2, ge=1, le=10_000)


def full_seeds(profile: Profile) -> list[int]:
    """Return the seeds under which every experiment runs. Table 1 and the localisation run under all."""
    return profile.seeds if profile.routing.every_seed else profile.seeds[:1]


def conflicts(params: Params) -> Iterator[Conflict]:
    """Yield a conflict for each layer that its model does not have."""
    for (key, settings), site in product(params.routing.models.items(), ("intervened", "table_5_layer", "early")):
        if key in params.models and (getattr(settings, site) or 0) > params.models[key].layers:
            yield ("routing", "models", key, site), f"the model has only {params.models[key].layers} layers"


def adopt(values: dict[str, Any], key: str, spec: ModelSpec, answer_prefix: str) -> None:
    """Add an entry for a new text model, with its layers and lengths left for the run to find.

    It borrows none of the values that the paper found on its own models.
    """
    if not spec.vision:
        unset = dict.fromkeys(ModelParams.model_fields) | {"probe_repeated_to": PROBE_TO}
        values["routing"]["models"].setdefault(key, unset)


def shorten_replies(values: dict[str, Any], tokens: int) -> None:
    """Limit every generated answer to this many tokens."""
    values["routing"]["method"] |= {"answer_tokens": tokens, "sweep_tokens": tokens}
