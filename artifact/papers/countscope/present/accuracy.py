"""Exhibits of how often the models count right."""

from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import product
from typing import Any

from PIL import Image

from artifact.papers.countscope.params import ALTERATIONS, CATEGORIES, DENSITIES, LAYOUTS, QUESTIONS
from artifact.papers.countscope.present.scores import IMAGE_ACCURACY, LIST_ACCURACY, MAIN_VISION, named_groups
from artifact.study import means, plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Derive, Exhibit, Panel, Source, Table, View

PAPERS_EXAMPLES = ("monotypic", "unique")
CROWDS = {
    "plain": "Unstructured, no chain of thought",
    "cot": "Chain of thought",
    "partitioned": "Image cut into bands",
}


def accuracy_cells(table: str, name: str) -> Derive:
    def derive(source: Source) -> Iterator[Cell]:
        for cell_name, rows in named_groups(source[table], name) if table in source else ():
            yield means.accuracy(f"{cell_name}.accuracy", rows, source.params.statistics)

    return derive


def by_layout(conditions: tuple[str, ...]) -> Callable[[View], Table]:
    columns = list(product(LAYOUTS, conditions))

    def rows(panel: Panel) -> Iterator[list[str]]:
        for category in CATEGORIES if panel.cells else ():
            yield [category, *(panel.text(f"{category}.{layout}.{each}.accuracy", ".2f") for layout, each in columns)]

    return lambda view: view.table(["Category", *(f"Q {layout}: {each}" for layout, each in columns)], rows)


def size_table(view: View) -> Table:
    images = view.params.countscope.images
    columns = list(product(images.object_sizes, DENSITIES))

    def rows(panel: Panel) -> Iterator[list[str]]:
        for px in images.image_sizes:
            yield [
                f"{px} px",
                *(panel.text(f"px{px}.size{size}.{density}.accuracy", ".2f") for size, density in columns),
            ]

    return view.table(["Image", *(f"{size} px {density}" for size, density in columns)], rows)


def crowd_table(view: View) -> Table:
    return view.table(
        ["Setting", "Accuracy (%)"],
        lambda panel: ([label, panel.text(f"{name}.accuracy", ".1f")] for name, label in CROWDS.items()),
    )


def example_cells(source: Source) -> Iterator[Cell]:
    yield cell("examples", "exact", len(source["examples"]), source["examples"])


def example_figure(view: View) -> Any:
    examples = view.panels[0].sources[IMAGE_ACCURACY]["examples"]
    examples = examples.sort_values("kind", key=lambda kinds: ~kinds.isin(PAPERS_EXAMPLES), kind="stable")
    figure, axes = plots.grid(len(examples), columns=4, size=(1.7, 1.85))
    for ax, example in zip(axes, examples.itertuples(), strict=True):
        ax.imshow(Image.open(BytesIO(example.png)))
        ax.set(title=f"{example.kind} ({example.n})", xticks=[], yticks=[])
        ax.spines[:].set(visible=True, color=plots.GREY)
    return figure


EXHIBITS = [
    Exhibit(
        "countscope-s3",
        "Accuracy on 10 to 20 objects. The prompts and images are wholly ours.",
        {IMAGE_ACCURACY: accuracy_cells("crowds", "{condition}")},
        table=crowd_table,
        supporting=".*",
        paper_models=MAIN_VISION,
    ),
    Exhibit(
        "countscope-t6",
        "Accuracy (%) on lists, by category, by where the question stands, and by whether it names a type.",
        {LIST_ACCURACY: accuracy_cells("questions", "{category}.{layout}.{question}")},
        table=by_layout(QUESTIONS),
    ),
    Exhibit(
        "countscope-t7",
        "Accuracy (%) on images, by category, by where the task is stated, and by whether the question names a shape.",
        {IMAGE_ACCURACY: accuracy_cells("questions", "{category}.{layout}.{question}")},
        table=by_layout(QUESTIONS),
    ),
    Exhibit(
        "countscope-t8",
        "Accuracy (%) by image size, object size and density.",
        {IMAGE_ACCURACY: accuracy_cells("sizes", "px{image_px}.size{object_px}.{condition}")},
        table=size_table,
    ),
    Exhibit(
        "countscope-t9",
        "Accuracy (%) with some commas replaced (various), deleted (less) or repeated (more), or with none.",
        {LIST_ACCURACY: accuracy_cells("separators", "{category}.{layout}.{alteration}")},
        table=by_layout(ALTERATIONS),
    ),
    Exhibit(
        "countscope-f8",
        "Example images, with their counts. The paper shows the first two kinds.",
        {IMAGE_ACCURACY: example_cells},
        figure=example_figure,
    ),
]
