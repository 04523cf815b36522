"""Exhibits of how often the models count correctly, with no intervention."""

from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import product
from typing import Any

from PIL import Image

from artifact.papers.countscope.params import ALTERATIONS, CATEGORIES, DENSITIES, LAYOUTS, QUESTIONS
from artifact.papers.countscope.present.keys import CATEGORY, LAYOUT
from artifact.papers.countscope.present.scores import keyed_groups
from artifact.papers.countscope.present.stages import IMAGE_ACCURACY, LIST_ACCURACY, main_exhibit
from artifact.study import means, plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Derive, Exhibit, Source, Table, View
from artifact.study.keys import Axis

CONDITION, QUESTION, ALTERATION = Axis("condition"), Axis("question"), Axis("alteration")
IMAGE_SIZE, OBJECT_SIZE = Axis("image_px", "px"), Axis("object_px", "size")
PAPERS_EXAMPLES = ("monotypic", "unique")
EXAMPLE_TITLES = {
    "monotypic": "One type",
    "unique": "All different",
    "replicate": "Some types repeated",
    "dense": "Packed densely",
    "sparse": "Spread out",
    "crowd, plain": "Many objects",
    "crowd, partitioned": "Many, cut into bands",
    "one object a token": "One object per token",
}
CATEGORIES_EXPLAINED = (
    " The items are of one type (monotypic), all different (unique), or of types that repeat (replicate)."
)
CROWDS = {
    ("plain",): ["Unstructured, no chain of thought"],
    ("cot",): ["Chain of thought"],
    ("partitioned",): ["Image cut into bands"],
}


def accuracy_cells(table: str, *axes: Axis) -> Derive:
    """Derive the accuracy of a stored table's answers, for each combination of values on these axes."""

    def derive(source: Source) -> Iterator[Cell]:
        if table in source:
            for key, rows in keyed_groups(source[table], (*axes, "accuracy")):
                yield means.accuracy(key, rows, source)

    return derive


def category_table(conditions: tuple[str, ...]) -> Callable[[View], Table]:
    """Lay out accuracy with a row for each category, and a column for each layout and condition."""
    rows = {(category,): [category] for category in CATEGORIES}
    columns = {(layout, name, "accuracy"): f"Q {layout}: {name}" for layout, name in product(LAYOUTS, conditions)}
    return lambda view: view.grid(["Category"], rows, columns, spread=False)


def size_table(view: View) -> Table:
    """Lay out accuracy with a row for each image size, and a column for each object size and density."""
    images = view.params.countscope.images
    scenes = product(images.object_sizes, DENSITIES)
    rows = {(IMAGE_SIZE(size),): [f"{size} px"] for size in images.image_sizes}
    columns = {(OBJECT_SIZE(size), density, "accuracy"): f"{size} px {density}" for size, density in scenes}
    return view.grid(["Image"], rows, columns, spread=False)


def example_cells(source: Source) -> Iterator[Cell]:
    """Yield the number of example images, which is the only cell of their figure."""
    yield cell(("examples",), "exact", len(source["examples"]), source["examples"])


def example_figure(view: View) -> Any:
    """Show an example of each kind of image, starting with the kinds that the paper shows."""
    examples = view.panels[0].sources[IMAGE_ACCURACY]["examples"]
    examples = examples.sort_values("kind", key=lambda kinds: ~kinds.isin(PAPERS_EXAMPLES), kind="stable")
    figure, axes = plots.grid(len(examples), columns=4, size=(1.7, 1.9))
    for ax, example in zip(axes, examples.itertuples(), strict=True):
        ax.imshow(Image.open(BytesIO(example.png)))
        ax.set(title=f"{EXAMPLE_TITLES.get(example.kind, example.kind)}\n{example.n} objects", xticks=[], yticks=[])
        ax.spines[:].set(visible=True, color=plots.GREY)
    return figure


EXHIBITS = [
    main_exhibit(
        "countscope-s3",
        "Accuracy on images with 10 to 20 objects, when the model answers directly, when it counts step by step, and "
        "when lines cut the image into bands. The prompts and images are our own.",
        {IMAGE_ACCURACY: accuracy_cells("crowds", CONDITION)},
        table=lambda view: view.grid(["Setting"], CROWDS, {("accuracy",): "Accuracy (%)"}, ".1f", spread=False),
        supporting=".*",
    ),
    Exhibit(
        "countscope-t6",
        "Accuracy (%) on lists, by whether the question (Q) comes first or last, and by whether it asks for all items "
        "or names a type." + CATEGORIES_EXPLAINED,
        {LIST_ACCURACY: accuracy_cells("questions", CATEGORY, LAYOUT, QUESTION)},
        table=category_table(QUESTIONS),
    ),
    Exhibit(
        "countscope-t7",
        "Accuracy (%) on images, by whether the task (Q) is stated before or after the image, and by whether the "
        "question asks for all objects or names a shape." + CATEGORIES_EXPLAINED,
        {IMAGE_ACCURACY: accuracy_cells("questions", CATEGORY, LAYOUT, QUESTION)},
        table=category_table(QUESTIONS),
    ),
    Exhibit(
        "countscope-t8",
        "Accuracy (%) by the size of the image (rows), and by the size of the objects and how densely they are packed "
        "(columns).",
        {IMAGE_ACCURACY: accuracy_cells("sizes", IMAGE_SIZE, OBJECT_SIZE, CONDITION)},
        table=size_table,
    ),
    Exhibit(
        "countscope-t9",
        "Accuracy (%) on lists in which some commas are replaced by other marks (various), deleted (less) or repeated "
        "(more), or which have no commas. The question (Q) comes first or last." + CATEGORIES_EXPLAINED,
        {LIST_ACCURACY: accuracy_cells("separators", CATEGORY, LAYOUT, ALTERATION)},
        table=category_table(ALTERATIONS),
    ),
    Exhibit(
        "countscope-f8",
        "An example of each kind of image whose objects the models count. The paper shows the first two kinds.",
        {IMAGE_ACCURACY: example_cells},
        figure=plots.Chart("The kinds of image that the models count", example_figure),
    ),
]
