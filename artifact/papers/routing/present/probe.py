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
AFTER_EMBEDDING = r"(?!.*\.L0\.).*"  # Matches the name of any cell but those of layer 0.
# Sentences that several captions share.
PROBE = (
    " The probe is a ridge regression from the last token's hidden state to the count, and each list is scored by a "
    "probe that was fitted to the other lists."
)
NO_EMBEDDING = " The embedding layer is left out, because the last token is the same in every prompt."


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
    plots.line(ax, view, panel, R2_CURVE, scale, color=plots.BLUE, label="probe R² (left axis)")
    ax.set(xlabel="Depth (% of the layers)", ylim=(-0.25, 1.08))
    ax.set_ylabel("Probe R²", color=plots.BLUE)
    layers, margins = plots.measured(panel, (LAYER, "margin"))
    right = ax.twinx()
    look = {"color": plots.VERMILION, "marker": "s", "ms": 2, "label": "lead of the right count (right axis)"}
    right.plot(np.multiply(layers, scale), np.negative(margins), **look)
    depths, published = plots.expected(panel, (LAYER, "margin"))
    plots.overlay(right, view, list(np.multiply(depths, scale)), list(np.negative(published)))
    right.axhline(0, color=plots.VERMILION, lw=0.7, ls=":", label="both numbers equally likely")
    right.spines["right"].set_visible(True)
    right.set_ylabel("Logit of the right count\nminus that of the wrong answer", color=plots.VERMILION)
    right.set_visible(bool(plots.finite(margins)))
    r2 = [score for layer, score in zip(*plots.measured(panel, R2_CURVE), strict=True) if layer]
    plots.heading(ax, panel, f"R² is {plots.span(r2, '.3f')} from layer 1 on", writer.mark_writer(ax, panel, scale))


def condition_cells(source: Source) -> Iterator[Cell]:
    """Figure 3: the probe's R² and mean absolute error in each layer, on repeated and on unique words."""
    for condition, (score, kind) in product(CONDITIONS, {"r2": "r2", "mae": "count"}.items()):
        for layer, reading in by_layer(source, score, condition).items():
            yield cell((condition, LAYER(layer), score), kind, reading)


def r2_limits(view: View) -> tuple[float, float]:
    """Return limits for an axis of R² that cover the values of every panel, ours and published."""
    by_key = (values for panel in view.panels for values in (panel.measured, panel.published))
    scores = plots.finite(value for values in by_key for key, value in values.items() if key[-1] == "r2")
    lowest = min([0.95, *scores])
    return lowest - 0.08 * (1 - lowest), 1 + 0.08 * (1 - lowest)


def draw_conditions(ax: Any, view: View, panel: Panel) -> None:
    """Draw Figure 3."""
    plots.line(ax, view, panel, R2_CURVE, color=plots.BLUE, label="one repeated word")
    plots.line(ax, view, panel, ("unique", LAYER, "r2"), color=plots.ORANGE, marker="s", label="different words")
    repeated, unique = (plots.measured(panel, (condition, LAYER, "r2"))[1] for condition in CONDITIONS)
    higher = sum(first > second for first, second in zip(repeated, unique, strict=False))
    plots.heading(ax, panel, f"higher on the repeated word in {higher} of {len(repeated)} layers")
    ax.set(xlabel="Layer", ylabel="Probe R² (chance is about 0)", ylim=r2_limits(view))


def depth_figure(view: View) -> Any:
    """Draw Figure 5, which has all our models in one plot. Another model's published curve gets a second plot."""
    panels = plots.with_other_models(view)
    ours, others = panels[: len(view.panels)], panels[len(view.panels) :]
    figure, axes = plots.grid(1 + len(others), size=(3.8 if others else 6, 2.6))
    first, last = PAPER_BAND
    for ax in axes:
        band = f"the paper's writers ({first} to {last}% depth)"
        ax.axvspan(first, last, color=plots.GREY, alpha=0.2, lw=0, label=band)
        ax.set(xlabel="Depth (% of the layers)", ylabel="Probe R² (chance is about 0)", ylim=r2_limits(view))
    star, depths = {"marker": "*", "ls": "", "ms": 12, "mec": "black", "mew": 0.5, "zorder": 6}, []
    for panel, colour, marker in zip(ours, cycle(plots.COLOURS), cycle(plots.MARKERS)):
        layer, scale = panel["writer", "layer"], 100 / panel.layers
        label = f"{panel.name} ({'no writer' if layer is None else f'writer in layer {layer}'})"
        plots.line(axes[0], view, panel, R2_CURVE, scale, color=colour, marker=marker, label=label)
        if layer is not None:
            axes[0].plot(layer * scale, panel["repeated", LAYER(layer), "r2"], color=colour, **star)
            depths.append(layer * scale)
    if depths:
        axes[0].plot([], [], color="white", label=writer.LOCK_IN_LABEL, **star)
    inside = f"Writers in the paper's range: {sum(first <= depth <= last for depth in depths)} of {len(depths)}"
    axes[0].set_title(inside if depths else "No model has a writer")
    for ax, panel in zip(axes[1:], others, strict=True):
        plots.line(ax, view, panel, R2_CURVE, 100 / panel.layers, color=plots.GREY)
        plots.heading(ax, panel)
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
        "The layer that writes the wrong answer, its relative depth, and how well a linear probe reads the count there "
        "(R²). If two layers are listed, the first is the earliest whose MLP puts the wrong answer first, and the "
        "second is the lock-in." + writer.WRITER,
        {MECHANISM: per_seed("setup", writer_cells)},
        table=writer_table,
        sequential=r"writer\.label|first_writer\..*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-f1",
        "How well a linear probe reads the count at each depth (blue), and by how much the logit lens prefers the "
        "right count to the model's wrong answer on one list (orange). The paper's dissociation is that the first "
        "stays high while the second falls below zero." + PROBE + writer.WRITER,
        {MECHANISM: per_seed("setup", r2_cells, *writer.MARGIN_CELLS)},
        figure=plots.Chart(
            "Can a probe read the count in layers that prefer the wrong answer?",
            plots.panel_figure(draw_dissociation, columns=2, size=(4.1, 2.7)),
        ),
    ),
    Exhibit(
        "routing-f3",
        "How well a linear probe reads the count in each layer, on lists of one repeated word and on lists of "
        "different words." + PROBE + NO_EMBEDDING,
        {MECHANISM: per_seed("setup", condition_cells)},
        figure=plots.Chart(
            "Does a probe read the count better from a repeated word than from different words?",
            plots.panel_figure(draw_conditions),
            shows=AFTER_EMBEDDING + "r2",
        ),
        paper_models=("llama-1b",),
    ),
    Exhibit(
        "routing-f5",
        "How well a linear probe reads the count at each relative depth, with a star at each model's writer."
        + writer.WRITER
        + NO_EMBEDDING,
        {MECHANISM: per_seed("setup", r2_cells, writer.lock_in_cells)},
        figure=plots.Chart("At what depth does the wrong answer lock in?", depth_figure, shows=AFTER_EMBEDDING),
        paper_models=FAILING_MODELS,
    ),
]
