"""Exhibits of where the count lies."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from artifact.papers.countscope.params import COUNTS, FEW
from artifact.papers.countscope.present.scores import (
    IMAGE_PATCHING,
    LIST_PATCHING,
    MAIN,
    MAIN_TEXT,
    MAIN_VISION,
    mean_cells,
    with_ci,
    with_drop,
)
from artifact.study import style
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View

REGIONS = {"foreground": style.VERMILION, "background": style.BLUE}
INTERVENTIONS = {
    "zero_context.drop": ("Zero context", "Drop"),
    "zero_question.drop": ("Zero question", "Drop"),
    "swap_context.ci": ("Swap context", "CI"),
    "swap_question.ci": ("Swap question", "CI"),
    "zero_final_item.drop": ("Zero final item", "Drop"),
    "zero_other_item.drop": ("Zero another item", "Drop"),
}


def summary_cells(source: Source) -> Iterator[Cell]:
    yield from mean_cells(source, with_drop(source["zeroing"]), "zero_{part}.drop")
    yield from mean_cells(source, with_ci(source["swapping"]), "swap_{part}.ci")


def summary_table(view: View) -> Table:
    return view.table(
        ["Intervention", "Metric", "Value"],
        lambda panel: ([*labels, panel.spread(name)] for name, labels in INTERVENTIONS.items()),
    )


def zeroing_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(
        source, with_drop(source["zeroing"]).query("part in ('context', 'question')"), "n{n}.zero_{part}.drop"
    )


def zeroing_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[Any]]:
        for n in COUNTS:
            yield [n, *(panel.spread(f"n{n}.zero_{part}.drop", ".4f") for part in ("context", "question"))]

    return view.table(["Count", "Zero context", "Zero question"], rows)


def region_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(source, source["regions"], "{region}.grid{grid}.p")


def grids(view: View) -> list[int]:
    return sorted({grid for panel in view.panels for grid in view.params.countscope.images.grids[panel.model]})


def region_table(view: View) -> Table:
    return view.table(
        ["Region", *(f"{grid}×{grid}" for grid in grids(view))],
        lambda panel: (
            [region, *(panel.spread(f"{region}.grid{grid}.p") for grid in grids(view))] for region in REGIONS
        ),
    )


def region_count_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(source, source["regions"], "n{n}.{region}.grid{grid}.p")


def region_count_table(view: View) -> Table:
    columns = list(product(REGIONS, grids(view)))
    return view.table(
        ["Count", *(f"{region} {grid}×{grid}" for region, grid in columns)],
        lambda panel: (
            [n, *(panel.text(f"n{n}.{region}.grid{grid}.p", ".4f") for region, grid in columns)] for n in FEW
        ),
    )


def separator_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(source, with_drop(source["separators"]), "{category}.n{n}.drop")


def pooled_separator_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(source, with_drop(source["separators"]), "separators.{category}.drop")


def separator_table(view: View) -> Table:
    return view.table(
        ["Category", *(f"n = {n}" for n in COUNTS[2:])],
        lambda panel: (
            [each, *(panel.text(f"{each}.n{n}.drop", ".2f") for n in COUNTS[2:])] for each in panel.parts(0)
        ),
    )


def ring_cells(source: Source) -> Iterator[Cell]:
    yield from mean_cells(source, source["rings"], "n{n}.position{position}.p")
    yield from mean_cells(source, source["rings"], "n{n}.mean.p")


def ring_figure(view: View) -> Any:
    shown = [(panel, int(name[1:])) for panel in view.panels for name in panel.parts(0)]
    figure, axes = style.grid(len(shown), columns=2)
    for ax, (panel, n) in zip(axes, shown, strict=True):
        style.bars(ax, view, panel, {str(position): f"n{n}.position{position}.p" for position in range(1, n + 1)})
        ax.set(title=f"{panel.name}, {n} objects", xlabel="Object, with its ring", ylabel="P(total)", ylim=(0, 1))
    return figure


def window_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(source, source["windows"], "{region}.L{layer}.p")


def window_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        for (region, colour), marker in zip(REGIONS.items(), style.MARKERS, strict=False):
            style.line(ax, view, panel, f"{region}.L#.p", color=colour, marker=marker, label=region)
        window = view.params.countscope.method.window
        ax.set(xlabel=f"First of {window} patched layers", ylabel="P(right count)", ylim=(-0.02, 1))

    return style.each_panel(view, draw)


REGION_CAPTION = "CountScope on all object tokens or all background tokens: P(right count), by grid"
EXHIBITS = [
    Exhibit(
        "countscope-s1",
        "Zeroing and swapping the context and the question, offline, with the question last.",
        {LIST_PATCHING: summary_cells, IMAGE_PATCHING: summary_cells},
        table=summary_table,
        paper_models=MAIN,
    ),
    *(
        Exhibit(
            name, f"{REGION_CAPTION}.", {IMAGE_PATCHING: region_cells}, table=region_table, paper_models=MAIN_VISION
        )
        for name in ("countscope-s2", "countscope-t2")
    ),
    Exhibit(
        "countscope-t10",
        "The drop in P(right count) when the context or the question is zeroed, by count.",
        {LIST_PATCHING: zeroing_cells, IMAGE_PATCHING: zeroing_cells},
        table=zeroing_table,
        paper_models=MAIN,
    ),
    Exhibit(
        "countscope-t11",
        f"{REGION_CAPTION} and count.",
        {IMAGE_PATCHING: region_count_cells},
        table=region_count_table,
        paper_models=MAIN_VISION,
    ),
    Exhibit(
        "countscope-t21",
        "The drop in P(right count) when every separator gets the first one's activations.",
        {LIST_PATCHING: separator_cells},
        table=separator_table,
        paper_models=MAIN_TEXT,
    ),
    Exhibit(
        "countscope-f3",
        "CountScope on each object with its ring of background: the probability of the total.",
        {IMAGE_PATCHING: ring_cells},
        figure=ring_figure,
        paper_models=MAIN_VISION,
    ),
    Exhibit(
        "countscope-f9",
        "Foreground and background patched into a blank image, offline, in windows of layers.",
        {IMAGE_PATCHING: window_cells},
        figure=window_figure,
        paper_models=MAIN_VISION,
    ),
]
