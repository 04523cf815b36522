"""Table 8 and Figures 1, 3 and 5: how well a linear probe reads the count from each layer.

The paper's central claim is a dissociation: the probe reads the right count with a high R² in the very layers in which
the logit lens shows the wrong answer. Layer 0 is the embedding.
"""

from collections.abc import Iterator
from itertools import cycle, product
from typing import Any

import numpy as np

from artifact.base.near_ties import Reading, boolean_reading
from artifact.base.schema import Depths
from artifact.papers.routing.params import FAILING_MODELS
from artifact.papers.routing.present import writer
from artifact.papers.routing.present.attention import count_true
from artifact.papers.routing.present.lens import LOCK_IN, MECHANISM, Lens, from_lens
from artifact.study import plots
from artifact.study.cells import Cell, cell, read_at
from artifact.study.exhibit import Exhibit, Panel, Source, View, panel_table, per_seed
from artifact.study.keys import LAYER

PAPER_BAND = (85, 93)  # The depths, in percent, between which the paper finds its writers.
CONDITIONS = ("repeated", "unique")
R2_CURVE = ("repeated", LAYER, "r2")


def by_layer(source: Source, score: str, condition: str = "repeated") -> dict[int, Reading]:
    """Return the probe's `r2` or `mae` (mean absolute error) in each layer, on lists of repeated or unique words."""
    rows = (row for row in source.rows("probe") if row.condition == condition)
    return {row.layer: Reading(getattr(row, score)).from_rows(row.row) for row in rows}


def after_embedding(source: Source, depths: Depths) -> list[int]:
    """Return the layers at these relative depths, with layer 1 in place of the embedding."""
    return sorted({max(layer, 1) for layer in depths.layers(source.layers)})


def r2_cells(source: Source) -> Iterator[Cell]:
    """Figures 1 and 5: the probe's R² in each layer, on repeated words."""
    return (cell(("repeated", LAYER(layer), "r2"), "r2", r2) for layer, r2 in by_layer(source, "r2").items())


@from_lens
def writer_cells(lens: Lens) -> Iterator[Cell]:
    """Table 8: the lock-in and the first writer, each with its depth and the probe's R² there."""
    r2 = by_layer(lens.source, "r2") | {None: lens.stored()}

    def site(name: str, picker: str, layer: Reading) -> Iterator[Cell]:
        yield from lens.position_cells(name, layer)
        yield from read_at(picker, layer, lambda number: [cell((name, "r2"), "r2", r2[number])])

    yield from site("writer", LOCK_IN, lens.lock_in)
    yield from site("first_writer", "routing-t8/first_writer.layer", lens.first_writer)
    yield from read_at(LOCK_IN, lens.lock_in, lambda layer: [cell(("writer", "label"), "exact", lens.label(layer))])


@panel_table("Writer", "Depth", "R² at lock-in")
def writer_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out Table 8. A first writer that is also the lock-in is shown once."""
    names = {panel[name, "layer"]: name for name in ("first_writer", "writer") if panel[name, "layer"]}
    depths = "–".join(panel.text((name, "depth"), ".1f") for name in names.values())
    r2 = ", ".join(panel.text((name, "r2"), ".3f") for name in names.values())
    yield ["none"] * 3 if panel["writer", "layer"] is None else [", ".join(map(LAYER, names)), f"{depths} %", r2]


def draw_dissociation(ax: Any, view: View, panel: Panel) -> None:
    """Draw Figure 1: the probe's R² on the left axis, and the right count's lead in logits on the right axis."""
    scale = 100 / panel.layers
    plots.line(ax, view, panel, R2_CURVE, scale, color=plots.BLUE, label="probe R²")
    ax.set(xlabel="Depth (%)", ylabel="Probe R²", ylim=(-0.25, 1.08))
    layers, margins = plots.measured(panel, (LAYER, "margin"))
    right = ax.twinx()
    look = {"color": plots.VERMILION, "marker": "s", "ms": 2, "label": "right minus wrong logit"}
    right.plot(np.multiply(layers, scale), np.negative(margins), **look)
    depths, margins = plots.expected(panel, (LAYER, "margin"))
    plots.overlay(right, view, list(np.multiply(depths, scale)), list(np.negative(margins)))
    right.axhline(0, color=plots.VERMILION, lw=0.5, ls=":")
    right.spines["right"].set_visible(True)
    right.set_ylabel("Right minus wrong logit", color=plots.VERMILION)
    writer.mark_writer(ax, panel, scale)


def condition_cells(source: Source) -> Iterator[Cell]:
    """Figure 3: the probe's R² and mean absolute error in each layer, on repeated and on unique words."""
    for condition, (score, kind) in product(CONDITIONS, {"r2": "r2", "mae": "count"}.items()):
        for layer, reading in by_layer(source, score, condition).items():
            yield cell((condition, LAYER(layer), score), kind, reading)


def draw_conditions(ax: Any, view: View, panel: Panel) -> None:
    """Draw Figure 3."""
    plots.line(ax, view, panel, R2_CURVE, color=plots.BLUE, label="repeated words")
    plots.line(ax, view, panel, ("unique", LAYER, "r2"), color=plots.ORANGE, marker="s", label="unique words")
    ax.set(xlabel="Layer (0 is the embedding)", ylabel="Probe R²")


def depth_figure(view: View) -> Any:
    """Draw Figure 5, which has every model's R² in one plot."""
    figure, (ax,) = plots.grid(1, size=(5.5, 3))
    ax.axvspan(*PAPER_BAND, color=plots.GREY, alpha=0.15, lw=0, label="{}–{} % depth".format(*PAPER_BAND))
    for panel, colour, marker in zip(view.panels, cycle(plots.COLOURS), cycle(plots.MARKERS)):
        layer = panel["writer", "layer"]
        scale = 100 / panel.layers
        label = f"{panel.name} ({'no lock-in' if layer is None else f'writer L{layer}'})"
        plots.line(ax, view, panel, R2_CURVE, scale, color=colour, marker=marker, label=label)
        if layer is not None:
            r2 = panel["repeated", LAYER(layer), "r2"]
            ax.plot(layer * scale, r2, "*", ms=13, color=colour, mec="black", mew=0.5, zorder=6)
    lowest = min(min(plots.measured(panel, R2_CURVE)[1][1:]) for panel in view.panels)
    ax.set(xlabel="Depth (%); the embedding is off the scale", ylabel="Probe R²", ylim=(min(lowest, 0.95) - 0.02, 1.01))
    return figure


def prose_cells(source: Source) -> Iterator[Cell]:
    """Yield the values of R² that the paper's prose quotes: at either end, at the extremes, and early and late."""
    rows = source["probe"].query("condition == 'repeated'").set_index("layer")
    r2, reading = rows["r2"], source.params.routing.reading
    early, late = (r2.loc[after_embedding(source, depths)] for depths in (reading.early_layers, reading.late_layers))
    named = {"embedding": r2.iloc[0], "peak": r2.max(), "least": r2.iloc[1:].min(), "final": r2.iloc[-1]}
    yield from (cell(("probe", name, "r2"), "r2", value, rows) for name, value in named.items())
    yield from (cell(("probe", "early", name, "r2"), "r2", early.agg(name), rows) for name in ("min", "max"))
    yield from (cell(("probe", "late", name, "r2"), "r2", late.agg(name), rows) for name in ("min", "max", "mean"))


def error_cells(source: Source) -> Iterator[Cell]:
    """Section 5.2: the probe's error in the middle layers, and in how many of them it is lower on repeated words.

    Each error may be off by its tolerance, so a layer could go either way if the two are within twice that.
    """
    errors = {condition: by_layer(source, "mae", condition) for condition in CONDITIONS}
    lower = []
    for layer in after_embedding(source, source.params.routing.reading.middle_layers):
        yield from (cell(("probe", name, LAYER(layer), "mae"), "error", errors[name][layer]) for name in CONDITIONS)
        gain = errors["unique"][layer].value - errors["repeated"][layer].value
        lower.append(boolean_reading(bool(gain > 0), abs(gain), 2 * source.params.tolerances.error.within))
    yield cell(("probe", "lower_error_layers"), "exact", count_true(lower), source["probe"])


EXHIBITS = [
    Exhibit(
        "routing-t8",
        "The writers, their depth, and the probe's R² there. Where there are two, the last is the lock-in.",
        {MECHANISM: per_seed("setup", writer_cells)},
        table=writer_table,
        sequential=r"writer\.label|first_writer\..*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-f1",
        "The probe's R² for the count, and the right-minus-wrong logit margin, by depth.",
        {MECHANISM: per_seed("setup", r2_cells, *writer.MARGIN_CELLS)},
        figure=plots.panel_figure(draw_dissociation, columns=2, size=(3.6, 2.5)),
    ),
    Exhibit(
        "routing-f3",
        "The probe's R² by layer, for repeated and for unique words.",
        {MECHANISM: per_seed("setup", condition_cells)},
        figure=plots.panel_figure(draw_conditions),
        paper_models=("llama-1b",),
    ),
    Exhibit(
        "routing-f5",
        "The probe's R² by depth, with each model's writer starred.",
        {MECHANISM: per_seed("setup", r2_cells, writer.lock_in_cells)},
        figure=depth_figure,
        paper_models=FAILING_MODELS,
    ),
]
