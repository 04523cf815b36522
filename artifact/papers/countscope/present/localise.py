"""Exhibits of where the count lies."""

import textwrap
from collections.abc import Iterator
from itertools import cycle, product
from math import ceil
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
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View

REGIONS = {"foreground": "-", "background": "--"}
GRID_COLOURS = (plots.BLUE, plots.GREEN, plots.VERMILION)
METRICS = {
    "probability": ("probability", "Token probability", "P(r|C*)"),
    "indirect_effect": (
        "ratio",
        "Indirect effect",
        "((P(r|C*) − P(r|C')) / P(r|C') + (P(r'|C') − P(r'|C*)) / P(r'|C*)) / 2",
    ),
    "logit_difference": ("logit", "Logit difference", "M(r|C*) − M(r'|C*)"),
    "kl_divergence": ("logit", "KL divergence", "KL of P(.|C*) from P(.|C), in nats"),
}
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


def window_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(source, source["windows"], "grid{grid}.{region}.from_L{layer}.p")


def window_figure(view: View) -> Any:
    """The paper's curves get a plot of their own, as six more would hide ours."""
    shown = [
        (title, values)
        for panel in view.panels
        for title, values in {panel.name: panel.values, textwrap.fill(panel.expected_from, 40): panel.expected}.items()
        if values
    ]
    figure, axes = plots.grid(len(shown), columns=2, size=(3.9, 3))
    width = view.params.countscope.method.window
    for ax, (title, values) in zip(axes, shown, strict=True):
        sides = sorted({int(name.split(".")[0].removeprefix("grid")) for name in values})
        for (side, colour), (region, line) in product(zip(sides, cycle(GRID_COLOURS)), REGIONS.items()):
            starts, p = plots.curve(values, f"grid{side}.{region}.from_L#.p")
            ax.plot(starts, p, line, color=colour, label=f"{side}×{side} {region}")
            if starts:
                ticks = starts[:: ceil(len(starts) / 9)]
                ax.set_xticks(ticks, [f"L{start}–{start + width - 1}" for start in ticks], rotation=45, ha="right")
        ax.set(title=title, xlabel="Window of patched layers", ylabel="Mean P(right count)")
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    return figure


def metric_cells(source: Source) -> Iterator[Cell]:
    for name, (kind, *_) in METRICS.items() if "metrics" in source else ():
        yield from mean_cells(source, source["metrics"], name, kind=kind)


def metric_table(view: View) -> Table:
    return view.table(
        ["Metric", "Definition", "Value"],
        lambda panel: ([*words, panel.spread(name, ".3g")] for name, (_, *words) in METRICS.items()),
    )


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
        "countscope-t1",
        "The paper's four metrics, on the experiment that swaps in another list. C is the source, C' the target and "
        "C* the patched target. r is the source's count, r' the target's, and M a logit.",
        {LIST_PATCHING: metric_cells},
        table=metric_table,
        paper_models=MAIN_TEXT,
    ),
    Exhibit(
        "countscope-f9",
        "Foreground and background patched into a blank image, offline, in a window of layers that slides by one. "
        "Layers count from 0.",
        {IMAGE_PATCHING: window_cells},
        figure=window_figure,
        paper_models=MAIN_VISION,
    ),
]
