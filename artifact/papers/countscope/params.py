"""The `countscope` section of params.yaml. docs/choices.md gives the reason for each value."""

import re
from collections.abc import Iterator
from itertools import product
from random import Random
from typing import Annotated, Any, Literal

from PIL import ImageColor
from pydantic import AfterValidator, Field, PositiveInt, model_validator

from artifact.base.schema import Depths, Name, NonEmptyDistinct, ReplyLength, Section, Word, template
from artifact.models.spec import ModelSpec
from artifact.papers.countscope import drawing
from artifact.study.params import Conflict, Params

LONGEST = 9  # The most items in a list, and the most objects in an image that is patched.
COUNTS = range(1, LONGEST + 1)
FEW = range(1, 6)  # The numbers of objects in experiments that vary the grid.
PATCHED_ITEMS = (1, 2, 3)
SHIFTS = (1, 2, 3, 4)
CATEGORIES = ("monotypic", "replicate", "unique")
LAYOUTS = ("last", "first")
QUESTIONS = ("specific", "general")
ALTERATIONS = ("various", "less", "more", "none")
SPANS = ("both", "separators", "elements")
DENSITIES = ("sparse", "dense")
MOST_SAMPLES = 10_000
LARGEST_IMAGE = 1120
GRIDS = (3, 6, 10)  # The paper's grids, as the number of image tokens along one side.
QUESTION_MARK = re.compile("[?？؟\u037e]")
READ_BY_EVERY_EXPERIMENT = (
    *("countscope.prompts", "countscope.method", "countscope.pairs"),
    *("profiles.{profile}.fp32_seeds", "profiles.{profile}.token_budget"),
)


def question_end(text: str, start: int = 0) -> int:
    """Return the index after the next question mark, in any script, or 0 if there is none."""
    mark = QUESTION_MARK.search(text, start)
    return mark.end() if mark else 0


def _colour(name: str) -> str:
    ImageColor.getrgb(name)
    return name


Colour = Annotated[str, AfterValidator(_colour)]
Layout = Literal["first", "last"]
Uncounted = Literal["monotypic", "unique"]
ShapeName = Literal["circle", "triangle", "square", "pentagon", "hexagon", "star", "diamond", "cross", "heart"]
Samples = Annotated[int, Field(ge=1, le=MOST_SAMPLES)]
ImageSide = Annotated[int, Field(ge=56, le=LARGEST_IMAGE)]
ObjectSide = Annotated[int, Field(ge=8, le=LARGEST_IMAGE)]


class Prompts(Section):
    """The wording of the questions and instructions. `first` and `last` say where the question stands."""

    first: Annotated[str, template("items", "list")]
    last: Annotated[str, template("items", "list")]
    image: Annotated[str, template("objects")]
    instruction: Annotated[str, template(), Field(min_length=1)]
    image_task: Annotated[str, template(), Field(min_length=1)]
    image_steps: Annotated[str, template(), Field(min_length=1)]
    image_bands: Annotated[str, template(optional=("bands",)), Field(min_length=1)]
    general_items: Word
    general_objects: Word
    placeholder: Word


class ListParams(Section):
    """How lists are made. `fruits` and `animals` map each word to its plural."""

    fruits: dict[Word, Word] = Field(min_length=LONGEST)
    animals: dict[Word, Word] = Field(min_length=1)
    category: Uncounted
    polytypic: Literal["unique", "replicate"]
    altered_share: float = Field(gt=0, le=1)
    other_marks: NonEmptyDistinct[Word]
    gaps: NonEmptyDistinct[Annotated[int, Field(ge=1, le=LONGEST - 3)]]


class Canvas(Section):
    """The side of a square image, and of each object in it, in pixels."""

    image_px: ImageSide
    object_px: ObjectSide


class ImageParams(Section):
    """How images are drawn. `shapes` maps each shape to its plural, and `grids` is keyed by model."""

    shapes: dict[ShapeName, Word] = Field(min_length=LONGEST)
    colours: NonEmptyDistinct[Colour]
    category: Uncounted
    order: Literal["rows", "columns"]
    region: Literal["centre", "corner"]
    gap_px: int = Field(ge=4)
    plain: Canvas
    image_sizes: NonEmptyDistinct[ImageSide]
    object_sizes: NonEmptyDistinct[ObjectSide]
    size_categories: NonEmptyDistinct[Literal["monotypic", "replicate", "unique"]]
    crowd: Canvas
    crowd_counts: NonEmptyDistinct[PositiveInt]
    bands: int = Field(ge=2)
    shapes_per_series: int = Field(default=3, ge=2, le=LONGEST)  # A similarity needs at least two shapes.
    grids: dict[Name, NonEmptyDistinct[Annotated[int, Field(ge=3, le=20)]]]


class CountscopeMethod(Section):
    """The details of patching and decoding that the paper leaves open."""

    text_layout: Layout
    image_layout: Layout
    item_token: Literal["last", "first"]
    activations: Literal["inputs", "outputs"]
    rescale: bool
    localise_offline: bool
    longest_number: int = Field(ge=0)
    answer_tokens: ReplyLength
    question_starts: str = Field(min_length=1)
    align: Literal["end", "start"]
    zero_surplus: bool
    separators: Literal["between", "before"]
    pile_up: bool
    additive_layers: Depths
    window: PositiveInt
    window_offline: bool
    blank: Colour
    pca_layer: Depths
    cosine_of_differences: bool


class PairParams(Section):
    """Which pairs of source and target counts are patched."""

    least_count: int = Field(ge=1, le=4)
    least_continued_source: int = Field(ge=1, le=6)
    greatest_answer: int = Field(ge=LONGEST, le=20)
    skip_equal_counts: bool


class CountscopeReading(Section):
    """How stored measurements are summarised. Changing these reruns no model."""

    main_span: Literal["both", "separators", "elements"]
    emergence_on: Literal["probabilities", "scaled"]


class CountscopeParams(Section):
    """The whole `countscope` section."""

    prompts: Prompts
    lists: ListParams
    images: ImageParams
    answer_prefix: dict[Name, str]
    method: CountscopeMethod
    pairs: PairParams
    reading: CountscopeReading

    @model_validator(mode="after")
    def _question_can_be_found(self) -> "CountscopeParams":
        start = self.method.question_starts
        for text in (self.prompts.first, self.prompts.last):
            if not question_end(text.partition(start)[2]):
                raise ValueError(f"each list prompt needs a question that runs from '{start}' to a question mark")
        if not question_end(self.prompts.image):
            raise ValueError("the image prompt needs a question mark")
        return self


class ListSamples(Section):
    """A profile's sample sizes for lists, for each seed. None takes every pair, shift or depth of a series."""

    accuracy: Samples
    altered: Samples
    series: Samples
    grouped: Samples
    pairs: Samples | None
    main_pairs: Samples | None
    shifts: Samples | None
    depths: Samples | None = None


class ImageSamples(Section):
    """A profile's sample sizes for images, for each seed. None takes every pair or shift of a series."""

    accuracy: Samples
    sizes: Samples
    crowd: Samples
    series: Samples
    grouped: Samples
    pairs: Samples | None
    shifts: Samples | None
    reasoning_tokens: ReplyLength


class CountscopeControlSamples(Section):
    """The countscope paper's sample sizes under a profile's `controls`."""

    pairs: Samples | None
    series: Samples = 1


def conflicts(params: Params) -> Iterator[Conflict]:
    """Yield a conflict for each layer that does not exist, and each grid or image too small for its objects."""
    for name in ("additive_layers", "pca_layer"):
        if (depths := getattr(params.countscope.method, name)).first == depths.of:
            yield ("countscope", "method", name), f"these layers count from 0, so the last is {depths.of - 1}"
    images = params.countscope.images
    where = ("countscope", "images")
    for key, grids in images.grids.items():
        vision = params.models[key].vision if key in params.models else None
        if vision and vision.grid and max(grids) > vision.grid:
            yield (*where, "grids", key), f"this model sees only {vision.grid} tokens a side"
        if grids[-1] ** 2 <= LONGEST:
            yield (*where, "grids", key), "the last grid holds nine objects and a background; make it 4 or more"
    requests = [
        ("plain", LONGEST, images.plain.image_px, images.plain.object_px, False, 1),
        ("crowd", max(images.crowd_counts), images.crowd.image_px, images.crowd.object_px, False, images.bands),
        *(("object_sizes", LONGEST, *px, True, 1) for px in product(images.image_sizes, images.object_sizes)),
    ]
    for name, n, image_px, object_px, dense, bands in requests:
        try:
            drawing.scattered(Random(0), n, image_px, object_px, images.gap_px, dense=dense, bands=bands)
        except ValueError as error:
            yield (*where, name), str(error)


def adopt(values: dict[str, Any], key: str, spec: ModelSpec, answer_prefix: str) -> None:
    """Give a new model its answer prefix, and the paper's grids, limited to the grid that its vision tower has."""
    values["countscope"]["answer_prefix"].setdefault(key, answer_prefix)
    if vision := spec.vision:
        grids = list(dict.fromkeys(min(side, vision.grid or side) for side in GRIDS))
        values["countscope"]["images"]["grids"].setdefault(key, grids)
