"""Exhibits of which tokens carry the count: the context or the question, separators, and an image's regions.

Zeroing or overwriting tokens is scored by the drop in the probability of the right count. Swapping in another prompt's
tokens is scored by the causal influence (CI) towards that prompt's count.
"""

from collections.abc import Iterator
from itertools import cycle, product
from math import ceil
from typing import Any

from artifact.papers.countscope.params import COUNTS, FEW
from artifact.papers.countscope.present.keys import CATEGORY, REGION
from artifact.papers.countscope.present.scores import mean_cells, with_ci, with_drop
from artifact.papers.countscope.present.stages import IMAGE_PATCHING, LIST_PATCHING, main_exhibit, patching
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Source, Table, View
from artifact.study.keys import LENGTH, Axis, select

ZEROED, SWAPPED = Axis("part", "zero_"), Axis("part", "swap_")
GRID = Axis("grid", "grid")  # The number of tokens along one side of an image.
WINDOW_START = Axis("layer", "from_L")
REGIONS = {"foreground": "-", "background": "--"}  # With their line styles.
GRID_COLOURS = (plots.BLUE, plots.GREEN, plots.VERMILION)
METRIC_KINDS = {
    "probability": "probability",
    "indirect_effect": "ratio",
    "logit_difference": "logit",
    "kl_divergence": "logit",
}
METRICS = {
    ("probability",): ("Token probability", "P(r|C*)"),
    ("indirect_effect",): ("Indirect effect", "((P(r|C*) − P(r|C')) / P(r|C') + (P(r'|C') − P(r'|C*)) / P(r'|C*)) / 2"),
    ("logit_difference",): ("Logit difference", "M(r|C*) − M(r'|C*)"),
    ("kl_divergence",): ("KL divergence", "KL of P(.|C*) from P(.|C), in nats"),
}
INTERVENTIONS = {
    (ZEROED("context"), "drop"): ("Zero context", "Drop"),
    (ZEROED("question"), "drop"): ("Zero question", "Drop"),
    (SWAPPED("context"), "ci"): ("Swap context", "CI"),
    (SWAPPED("question"), "ci"): ("Swap question", "CI"),
    (ZEROED("final_item"), "drop"): ("Zero final item", "Drop"),
    (ZEROED("other_item"), "drop"): ("Zero another item", "Drop"),
}


def summary_cells(source: Source) -> Iterator[Cell]:
    """Yield the effect of zeroing and of swapping each part of the prompt, over all counts."""
    yield from mean_cells(source, with_drop(source["zeroing"]), (ZEROED, "drop"))
    yield from mean_cells(source, with_ci(source["swapping"]), (SWAPPED, "ci"))


def zeroing_cells(source: Source) -> Iterator[Cell]:
    """Yield the effect of zeroing the context or the question, for each count."""
    rows = with_drop(source["zeroing"]).query("part in ('context', 'question')")
    return mean_cells(source, rows, (LENGTH, ZEROED, "drop"))


def zeroing_table(view: View) -> Table:
    """Lay out `zeroing_cells` with a row for each count."""
    columns = {(ZEROED(part), "drop"): f"Zero {part}" for part in ("context", "question")}
    return view.grid(["Count"], {(LENGTH(n),): [n] for n in COUNTS}, columns, ".4f")


def region_cells(source: Source) -> Iterator[Cell]:
    """Yield the probability of the right count when CountScope reads each region, for each grid."""
    return mean_cells(source, source["regions"], (REGION, GRID, "p"))


def grid_sides(view: View) -> list[int]:
    """Return the grids on which any of the models is measured."""
    return sorted({side for panel in view.panels for side in view.params.countscope.images.grids[panel.model]})


def region_table(view: View) -> Table:
    """Lay out `region_cells` with a row for each region and a column for each grid."""
    columns = {(GRID(side), "p"): f"{side}×{side}" for side in grid_sides(view)}
    return view.grid(["Region"], {(region,): [region] for region in REGIONS}, columns)


def region_count_cells(source: Source) -> Iterator[Cell]:
    """Yield the same as `region_cells`, for each count."""
    return mean_cells(source, source["regions"], (LENGTH, REGION, GRID, "p"))


def region_count_table(view: View) -> Table:
    """Lay out `region_count_cells` with a row for each count."""
    shown = product(REGIONS, grid_sides(view))
    columns = {(region, GRID(side), "p"): f"{region} {side}×{side}" for region, side in shown}
    return view.grid(["Count"], {(LENGTH(n),): [n] for n in FEW}, columns, ".4f", spread=False)


def separator_cells(source: Source) -> Iterator[Cell]:
    """Yield the effect of giving every separator the first one's states, for each category and count."""
    return mean_cells(source, with_drop(source["separators"]), (CATEGORY, LENGTH, "drop"))


def pooled_separator_cells(source: Source) -> Iterator[Cell]:
    """Yield the same as `separator_cells`, over all counts."""
    return mean_cells(source, with_drop(source["separators"]), ("separators", CATEGORY, "drop"))


def separator_table(view: View) -> Table:
    """Lay out `separator_cells`. A list needs three items to have a second separator."""
    rows = {(category,): [category] for category in ("monotypic", "unique")}
    return view.grid(["Category"], rows, {(LENGTH(n), "drop"): f"n = {n}" for n in COUNTS[2:]}, spread=False)


def window_cells(source: Source) -> Iterator[Cell]:
    """Yield the probability of the right count when a region is patched in each window of layers."""
    return mean_cells(source, source["windows"], (GRID, REGION, WINDOW_START, "p"))


def window_figure(view: View) -> Any:
    """Draw a curve for each grid and region. The paper's six curves get their own plot, as they would hide ours."""
    both = (side for panel in view.panels for side in plots.ours_and_published(panel, panel.name, width=40))
    shown = [(title, values) for title, values in both if values]
    figure, axes = plots.grid(len(shown), columns=2, size=(3.9, 3))
    width = view.params.countscope.method.window
    for ax, (title, values) in zip(axes, shown, strict=True):
        sides = sorted({side for side, _, _ in select(values, (GRID, REGION, WINDOW_START, "p"))})
        for (side, colour), (region, style) in product(zip(sides, cycle(GRID_COLOURS)), REGIONS.items()):
            starts, p = plots.curve(values, (GRID(side), region, WINDOW_START, "p"))
            ax.plot(starts, p, style, color=colour, label=f"{side}×{side} {region}")
            if starts:
                ticks = starts[:: ceil(len(starts) / 9)]
                ax.set_xticks(ticks, [f"L{start}–{start + width - 1}" for start in ticks], rotation=45, ha="right")
        ax.set(title=title, xlabel="Window of patched layers", ylabel="Mean P(right count)")
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    return figure


def metric_cells(source: Source) -> Iterator[Cell]:
    """Yield the mean of each of the four metrics that the paper defines in Table 1."""
    if "metrics" in source:
        for metric, kind in METRIC_KINDS.items():
            yield from mean_cells(source, source["metrics"], (metric,), kind=kind)


REGION_CAPTION = "CountScope on all object tokens or all background tokens: P(right count), by grid"
EXHIBITS = [
    main_exhibit(
        "countscope-s1",
        "Zeroing and swapping the context and the question, offline, with the question last.",
        patching(summary_cells),
        table=lambda view: view.grid(["Intervention", "Metric"], INTERVENTIONS, {(): "Value"}),
    ),
    main_exhibit("countscope-s2", f"{REGION_CAPTION}.", {IMAGE_PATCHING: region_cells}, table=region_table),
    main_exhibit("countscope-t2", f"{REGION_CAPTION}.", {IMAGE_PATCHING: region_cells}, table=region_table),
    main_exhibit(
        "countscope-t10",
        "The drop in P(right count) when the context or the question is zeroed, by count.",
        patching(zeroing_cells),
        table=zeroing_table,
    ),
    main_exhibit(
        "countscope-t11", f"{REGION_CAPTION} and count.", {IMAGE_PATCHING: region_count_cells}, table=region_count_table
    ),
    main_exhibit(
        "countscope-t21",
        "The drop in P(right count) when every separator gets the first one's activations.",
        {LIST_PATCHING: separator_cells},
        table=separator_table,
    ),
    main_exhibit(
        "countscope-t1",
        "The paper's four metrics, on the experiment that swaps in another list. C is the source, C' the target and "
        "C* the patched target. r is the source's count, r' the target's, and M a logit.",
        {LIST_PATCHING: metric_cells},
        table=lambda view: view.grid(["Metric", "Definition"], METRICS, {(): "Value"}, ".3g"),
    ),
    main_exhibit(
        "countscope-f9",
        "Foreground and background patched into a blank image, offline, in a window of layers that slides by one. "
        "Layers count from 0.",
        {IMAGE_PATCHING: window_cells},
        figure=window_figure,
    ),
]
