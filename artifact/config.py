"""params.yaml as typed, validated objects."""

from collections.abc import Iterator
from itertools import product
from random import Random
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from artifact.controls.params import ControlParams, ControlSamples
from artifact.countscope import drawing
from artifact.countscope.params import LONGEST, CountscopeParams, ImageSamples, ListSamples
from artifact.errors import did_you_mean
from artifact.models.families import FAMILIES
from artifact.models.spec import ModelSpec
from artifact.routing.params import RoutingParams, RoutingSamples
from artifact.schema import Distinct, Dtype, Name, Section, Several

Location = tuple[str | int, ...]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Roles(Section):
    """Which models run which experiments."""

    routing: Distinct[Name]
    lists: Distinct[Name]
    images: Distinct[Name]

    def of(self, *roles: str) -> list[str]:
        return list(dict.fromkeys(model for role in roles or type(self).model_fields for model in getattr(self, role)))


class Profile(Section):
    label: str
    expected: Literal["published", "reference", "nothing"]
    dtypes: Several[Dtype]
    seeds: Several[Seed]
    fp32_seeds: PositiveInt
    token_budget: int = Field(ge=1, le=16384)
    models: Roles
    routing: RoutingSamples
    lists: ListSamples
    images: ImageSamples
    controls: ControlSamples


class Statistics(Section):
    resamples: int = Field(ge=100, le=100_000)
    confidence: float = Field(gt=0, lt=1)
    resample: Literal["prompts", "samples"]


class Tolerance(Section):
    within: NonNegativeFloat
    grounds: str


class Tolerances(Section):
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


class Thresholds(Section):
    attractor_lengths: PositiveInt
    least_entropy: float
    entropy_change: float
    least_r2: float
    least_writer_r2: float
    writer_depth: tuple[float, float]
    over_attended_layers: PositiveInt
    effect: float
    no_effect: float
    own_position: float
    decoded: float
    depth_correlation: float


class ConflictError(ValueError):
    """Values that are sound alone but not together. `location` is the one to change."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


class Params(Section):
    models: dict[Name, ModelSpec]
    tie_window: NonNegativeFloat
    routing: RoutingParams
    countscope: CountscopeParams
    statistics: Statistics
    controls: ControlParams
    profiles: dict[Name, Profile]
    tolerances: Tolerances
    claims: Thresholds
    code: dict[str, str]

    @model_validator(mode="after")
    def _consistent(self) -> "Params":
        for check in (self._models_are_described, self._layers_exist, self._objects_fit):
            for location, message in check():
                raise ConflictError(location, message)
        if self.tolerances.near_tie.within > self.tie_window:
            raise ConflictError(("tie_window",), "it must be at least tolerances.near_tie.within; raise it")
        return self

    def _models_are_described(self) -> Iterator[tuple[Location, str]]:
        prefixes = {"countscope.answer_prefix": self.countscope.answer_prefix}
        needs: dict[str, dict] = {
            "routing": {"routing.models": self.routing.models},
            "lists": prefixes,
            "images": prefixes | {"countscope.images.grids": self.countscope.images.grids},
        }
        for (name, profile), (role, sections) in product(self.profiles.items(), needs.items()):
            for key in profile.models.of(role):
                where = ("profiles", name, "models", role)
                if key not in self.models:
                    yield where, f"there is no model '{key}'. {did_you_mean(key, self.models)}"
                elif (FAMILIES[self.models[key].family].vision is None) == (role == "images"):
                    yield where, f"'{key}' is the wrong kind of model: vision models go under images, and no others do"
                for section in (section for section, entries in sections.items() if key not in entries):
                    yield where, f"'{key}' needs an entry under {section}"

    def _layers_exist(self) -> Iterator[tuple[Location, str]]:
        for (key, own), site in product(self.routing.models.items(), ("intervened", "table_5_layer", "early")):
            if key in self.models and (getattr(own, site) or 0) > self.models[key].layers:
                yield ("routing", "models", key, site), f"the model has only {self.models[key].layers} layers"

    def _objects_fit(self) -> Iterator[tuple[Location, str]]:
        images, where = self.countscope.images, ("countscope", "images")
        for key, grids in images.grids.items():
            vision = FAMILIES[self.models[key].family].vision if key in self.models else None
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
