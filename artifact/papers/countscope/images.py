"""The image stimuli, each with its ground truth: every object's shape, colour and place."""

from collections.abc import Iterator
from itertools import product
from random import Random
from typing import Any

from artifact.models.families import Vision
from artifact.papers.countscope import drawing, sampling
from artifact.papers.countscope.drawing import Corner
from artifact.papers.countscope.params import CATEGORIES, COUNTS, DENSITIES, FEW, LONGEST, ImageParams, ImageSamples
from artifact.study.seeding import stream

Stimulus = dict[str, Any]


def compose(
    rng: Random,
    params: ImageParams,
    shapes: list[str],
    corners: list[Corner],
    image_px: int,
    object_px: int,
    bands: int = 1,
) -> Stimulus:
    """Draw the shapes at these corners, and return the image with its ground truth.

    Objects of one shape have the same colour. They are numbered in reading order.
    """
    corners = sorted(corners, key=lambda corner: corner[::-1] if params.order == "rows" else corner)
    palette = rng.sample(params.colours, len(params.colours))
    kinds = list(dict.fromkeys(shapes))
    colours = [palette[kinds.index(shape) % len(palette)] for shape in shapes]
    png = drawing.picture(image_px, list(zip(corners, shapes, colours, strict=True)), object_px, bands=bands)
    geometry = {"corners": [list(corner) for corner in corners], "image_px": image_px, "object_px": object_px}
    return {"image": {"bytes": png, "path": None}, "colours": colours, **geometry, **sampling.labels(rng, shapes)}


def _row(seed: int, group: str, category: str, sample: int, **more: Any) -> Stimulus:
    unused = {"model": "", "condition": "", "grid": 0, "origin": 0}
    return {"seed": seed, "set": group, "category": category, "sample": sample} | unused | more


def free(params: ImageParams, samples: ImageSamples, seed: int) -> Iterator[Stimulus]:
    """Yield the images for the accuracy tables, which are the same for every model."""
    pool = list(params.shapes)

    def scatter(rng: Random, category: str, n: int, image_px: int, object_px: int, dense: bool = False) -> Stimulus:
        corners = drawing.scattered(rng, n, image_px, object_px, params.gap_px, dense=dense)
        return compose(rng, params, sampling.types(rng, pool, category, n), corners, image_px, object_px)

    for category in CATEGORIES:
        rng = stream(seed, "images", category)
        for sample, n in enumerate(sampling.spread(rng, sampling.lengths(category), samples.accuracy)):
            yield _row(seed, "accuracy", category, sample) | scatter(rng, category, n, **params.plain.model_dump())
    kinds = [(category, n) for category in params.size_categories for n in sampling.lengths(category)]
    for image_px, object_px, density in product(params.image_sizes, params.object_sizes, DENSITIES):
        rng = stream(seed, "sizes", image_px, object_px, density)
        for sample, (category, n) in enumerate(sampling.spread(stream(seed, "sizes"), kinds, samples.sizes)):
            image = scatter(rng, category, n, image_px, object_px, density == "dense")
            yield _row(seed, "sizes", category, sample, condition=density) | image
    rng, canvas = stream(seed, "crowd"), params.crowd.model_dump()
    for sample, n in enumerate(sampling.spread(rng, params.crowd_counts, samples.crowd)):
        shapes = sampling.types(rng, pool, "monotypic", n)
        corners = drawing.scattered(rng, n, **canvas, gap_px=params.gap_px, bands=params.bands)
        for condition, bands in {"plain": 1, "partitioned": params.bands}.items():
            image = compose(stream(seed, "crowd", sample), params, shapes, corners, **canvas, bands=bands)
            yield _row(seed, "crowd", "monotypic", sample, condition=condition) | image


def on_tokens(rng: Random, params: ImageParams, shapes: list[str], vision: Vision, grid: int) -> Stimulus:
    """Return an image in which each object fills one of grid × grid tokens."""
    side = vision.grid or grid
    origin = (side - grid) // 2 * vision.token_px if params.region == "centre" else 0
    corners = drawing.on_grid(rng, len(shapes), grid, vision.token_px, origin)
    image = compose(rng, params, shapes, corners, side * vision.token_px, vision.token_px)
    return {"grid": grid, "origin": origin} | image


def gridded(
    params: ImageParams, samples: ImageSamples, seed: int, model: str, vision: Vision, gaps: list[int], typed: range
) -> Iterator[Stimulus]:
    """Yield the images in which each object fills one of this model's tokens.

    `typed` holds the indices of the shapes that also get an image with nine objects.
    """
    pool, grids = list(params.shapes), params.grids[model]

    def row(group: str, category: str, sample: int, shapes: list[str], grid: int = grids[-1]) -> Stimulus:
        rng = stream(seed, group, category, sample, len(shapes), grid)
        return _row(seed, group, category, sample, model=model) | on_tokens(rng, params, shapes, vision, grid)

    for sample in range(samples.series):
        shapes = sampling.series(seed, pool, params.category, sample)
        yield from (row("series", params.category, sample, shapes[:n]) for n in COUNTS)
        yield from (row("grids", params.category, sample, shapes[:n], grid) for grid in grids[:-1] for n in FEW)
    for sample in sorted({index % len(pool) for index in typed}):
        yield row("types", "monotypic", sample, [pool[sample]] * LONGEST)
    for name, sample, shapes in sampling.arranged(seed, pool, gaps, samples.grouped, "images"):
        yield row("groups", name, sample, shapes)


def rows(params: Any, profile: Any) -> list[Stimulus]:
    """Return the images of all the profile's seeds and models."""
    images, gaps = params.countscope.images, params.countscope.lists.gaps
    drawn: list[Stimulus] = []
    shapes = images.shapes_per_series * profile.images.series
    for turn, seed in enumerate(profile.seeds):
        typed = range(turn * shapes, (turn + 1) * shapes)
        drawn += free(images, profile.images, seed)
        for model in profile.models.images:
            vision = params.models[model].vision
            assert vision is not None
            drawn += gridded(images, profile.images, seed, model, vision, gaps, typed)
    return drawn
