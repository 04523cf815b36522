"""Exhibits of which tokens carry the count: the context or the question, separators, and an image's regions.

Zeroing or overwriting tokens is scored by the drop in the probability of the right count. Swapping in another prompt's
tokens is scored by the causal influence (CI) towards that prompt's count.
"""

from collections.abc import Iterator
from itertools import product
from math import ceil
from typing import Any

import numpy as np

from artifact.papers.countscope.params import COUNTS, FEW
from artifact.papers.countscope.present.captions import CI, COUNTSCOPE, FROM_0, OFFLINE
from artifact.papers.countscope.present.keys import CATEGORY, REGION
from artifact.papers.countscope.present.scores import mean_cells, with_ci, with_drop
from artifact.papers.countscope.present.stages import IMAGE_PATCHING, LIST_PATCHING, main_exhibit, patching
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Source, Table, View
from artifact.study.keys import LENGTH, Axis

ZEROED, SWAPPED = Axis("part", "zero_"), Axis("part", "swap_")
GRID = Axis("grid", "grid")  # The number of tokens along one side of an image.
WINDOW_START = Axis("layer", "from_L")
REGIONS = {"foreground": "-", "background": "--"}  # With their line styles.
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
    from matplotlib import colormaps

    shown = [side for panel in view.panels for side in (panel, plots.published_panel(panel)) if side.by_key]
    figure, axes = plots.grid(len(shown), columns=2, size=(3.9, 3.2))
    width, pattern = view.params.countscope.method.window, (GRID, REGION, WINDOW_START, "p")
    sides = sorted({side for panel in shown for side, _, _ in panel.along(*pattern)})
    colours = colormaps[plots.SEQUENTIAL](np.linspace(0.85, 0, len(sides)))
    for ax, panel in zip(axes, shown, strict=True):
        for (side, colour), (region, style) in product(zip(sides, colours, strict=True), REGIONS.items()):
            starts, p = plots.measured(panel, (GRID(side), region, WINDOW_START, "p"))
            if starts:
                ax.plot(starts, p, style, color=colour, label=f"{region}, {side}×{side} tokens")
                ticks = starts[:: ceil(len(starts) / 7)]
                ax.set_xticks(ticks, [f"{start}–{start + width - 1}" for start in ticks], size=7)
        mark_blind_guess(ax)
        values = {region: [panel[key] for key in panel.by_key if region in key] for region in REGIONS}
        peaks = (f"{region} {plots.span([max(plots.finite(p), default=None)])}" for region, p in values.items())
        plots.heading(ax, panel, f"peaks: {', '.join(peaks)}")
        ax.set(xlabel="Patched layers", ylabel="Probability of the right count")
        ax.sharey(axes[0])
    axes[0].autoscale(axis="y")
    return figure


def mark_blind_guess(ax: Any) -> None:
    """Mark the greatest mean probability of the right count that an answer can have if it ignores the image."""
    plots.baseline(ax, 1 / len(FEW), f"a random guess from 1 to {FEW[-1]}")


def metric_cells(source: Source) -> Iterator[Cell]:
    """Yield the mean of each of the four metrics that the paper defines in Table 1."""
    if "metrics" in source:
        for metric, kind in METRIC_KINDS.items():
            yield from mean_cells(source, source["metrics"], (metric,), kind=kind)


REGION_CAPTION = (
    "The probability of the right count when CountScope reads all the tokens of an image's objects (foreground), or "
    "all its other tokens (background), for images of each size in tokens{}." + COUNTSCOPE
)
EXHIBITS = [
    main_exhibit(
        "countscope-s1",
        "Whether the count is held in the context, which is the list or image, or in the question that follows it. "
        "Their hidden states are set to zero or swapped for those of another prompt. A drop is the loss in the "
        "probability of the right count." + OFFLINE + CI,
        patching(summary_cells),
        table=lambda view: view.grid(["Intervention", "Metric"], INTERVENTIONS, {(): "Value"}),
    ),
    main_exhibit("countscope-s2", REGION_CAPTION.format(""), {IMAGE_PATCHING: region_cells}, table=region_table),
    main_exhibit("countscope-t2", REGION_CAPTION.format(""), {IMAGE_PATCHING: region_cells}, table=region_table),
    main_exhibit(
        "countscope-t10",
        "The loss in the probability of the right count when the hidden states of the context (the list or image) or "
        "of the question are set to zero, for each count.",
        patching(zeroing_cells),
        table=zeroing_table,
    ),
    main_exhibit(
        "countscope-t11",
        REGION_CAPTION.format(" and each count"),
        {IMAGE_PATCHING: region_count_cells},
        table=region_count_table,
    ),
    main_exhibit(
        "countscope-t21",
        "The loss in the probability of the right count when every comma of a list of n items gets the hidden states "
        "of the first comma. The items are of one type (monotypic) or all different (unique).",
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
        "The tokens of an image's objects (foreground) or its other tokens (background) are patched into a blank "
        "image, in a window of consecutive layers. The curves show how probable the source image's count then is, for "
        "images of each size in tokens." + OFFLINE + FROM_0,
        {IMAGE_PATCHING: window_cells},
        figure=plots.Chart("Is an image's count held in its objects or in its background?", window_figure),
    ),
]
