"""Exhibits of the linear probe, and of its dissociation from the output."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading, boolean_reading, fold
from artifact.base.schema import Depths
from artifact.papers.routing.params import FAILING_MODELS
from artifact.papers.routing.present import writer
from artifact.papers.routing.present.lens import LOCK_IN, MECHANISM, Lens, from_lens
from artifact.study import plots
from artifact.study.cells import Cell, cell, read_at
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, per_seed, together

PAPER_BAND = (85, 93)


def scores(source: Source, condition: str = "repeated") -> pd.DataFrame:
    return source["probe"].query("condition == @condition").set_index("layer")


def by_layer(source: Source, score: str, condition: str = "repeated") -> dict[int, Reading]:
    return {
        row.Index: Reading(getattr(row, score)).from_rows(row.row) for row in scores(source, condition).itertuples()
    }


def r2_cells(source: Source, condition: str = "repeated") -> Iterator[Cell]:
    return (cell(f"{condition}.L{layer}.r2", "r2", r2) for layer, r2 in by_layer(source, "r2", condition).items())


@from_lens
def writer_cells(lens: Lens) -> Iterator[Cell]:
    r2 = by_layer(lens.source, "r2")

    def site(name: str, picker: str, layer: Reading) -> Iterator[Cell]:
        yield cell(f"{name}.layer", "exact", layer)
        yield cell(f"{name}.depth", "depth", lens.depth(layer))
        yield from read_at(picker, layer, lambda each: [cell(f"{name}.r2", "r2", r2.get(each) or lens.stored(None))])

    yield from site("writer", LOCK_IN, lens.lock_in)
    yield from site("first_writer", "routing-t8/first_writer.layer", lens.first_writer)
    yield from read_at(LOCK_IN, lens.lock_in, lambda layer: [cell("writer.label", "exact", lens.label(layer))])


def writer_table(view: View) -> Table:
    def row(panel: Panel) -> list[str]:
        names = {panel[f"{name}.layer"]: name for name in ("first_writer", "writer") if panel[f"{name}.layer"]}
        if panel["writer.layer"] is None:
            return ["none"] * 3
        return [
            ", ".join(f"L{layer}" for layer in names),
            "–".join(panel.text(f"{name}.depth", ".1f") for name in names.values()) + " %",
            ", ".join(panel.text(f"{name}.r2", ".3f") for name in names.values()),
        ]

    return view.table(["Writer", "Depth", "R² at lock-in"], lambda panel: [row(panel)])


def dissociation_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        scale = 100 / panel.layers
        plots.line(ax, view, panel, "repeated.L#.r2", scale, color=plots.BLUE, label="probe R²")
        ax.set(xlabel="Depth (%)", ylabel="Probe R²", ylim=(-0.25, 1.08))
        layers, margins = plots.measured(panel, "L#.margin")
        right = ax.twinx()
        look = {"color": plots.VERMILION, "marker": "s", "ms": 2, "label": "right minus wrong logit"}
        right.plot(np.multiply(layers, scale), np.negative(margins), **look)
        depths, margins = plots.expected(panel, "L#.margin")
        plots.overlay(right, view, list(np.multiply(depths, scale)), list(np.negative(margins)))
        right.axhline(0, color=plots.VERMILION, lw=0.5, ls=":")
        right.spines["right"].set_visible(True)
        right.set_ylabel("Right minus wrong logit", color=plots.VERMILION)
        writer.mark_writer(ax, panel, scale)

    return plots.each_panel(view, draw, columns=2, size=(3.6, 2.5))


@per_seed("setup")
def condition_cells(source: Source) -> Iterator[Cell]:
    for condition in ("repeated", "unique"):
        yield from r2_cells(source, condition)
        yield from (
            cell(f"{condition}.L{n}.mae", "count", mae) for n, mae in by_layer(source, "mae", condition).items()
        )


def condition_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        plots.line(ax, view, panel, "repeated.L#.r2", color=plots.BLUE, label="repeated words")
        plots.line(ax, view, panel, "unique.L#.r2", color=plots.ORANGE, marker="s", label="unique words")
        ax.set(xlabel="Layer (0 is the embedding)", ylabel="Probe R²")

    return plots.each_panel(view, draw)


def depth_figure(view: View) -> Any:
    figure, (ax,) = plots.grid(1, size=(5.5, 3))
    ax.axvspan(*PAPER_BAND, color=plots.GREY, alpha=0.15, lw=0, label="{}–{} % depth".format(*PAPER_BAND))
    for index, panel in enumerate(view.panels):
        layer, scale, colour = panel["writer.layer"], 100 / panel.layers, plots.COLOURS[index % len(plots.COLOURS)]
        label = f"{panel.name} ({'no lock-in' if layer is None else f'writer L{layer}'})"
        plots.line(ax, view, panel, "repeated.L#.r2", scale, color=colour, marker=plots.MARKERS[index % 7], label=label)
        if layer is not None:
            ax.plot(
                layer * scale, panel[f"repeated.L{layer}.r2"], "*", ms=13, color=colour, mec="black", mew=0.5, zorder=6
            )
    lowest = min(min(plots.measured(panel, "repeated.L#.r2")[1][1:]) for panel in view.panels)
    ax.set(xlabel="Depth (%); the embedding is off the scale", ylabel="Probe R²", ylim=(min(lowest, 0.95) - 0.02, 1.01))
    return figure


@per_seed("setup")
def prose_cells(source: Source) -> Iterator[Cell]:
    r2, reading = scores(source)["r2"], source.params.routing.reading
    early, late = (r2.loc[after_embedding(source, each)] for each in (reading.early_layers, reading.late_layers))
    named = {"embedding": r2.iloc[0], "peak": r2.max(), "least": r2.iloc[1:].min(), "final": r2.iloc[-1]}
    named |= {"early.min": early.min(), "early.max": early.max()}
    named |= {"late.min": late.min(), "late.max": late.max(), "late.mean": late.mean()}
    return (cell(f"probe.{name}.r2", "r2", value, scores(source)) for name, value in named.items())


def after_embedding(source: Source, depths: Depths) -> list[int]:
    return sorted({max(layer, 1) for layer in depths.layers(source.layers)})


@per_seed("setup")
def error_cells(source: Source) -> Iterator[Cell]:
    """Section 5.2: the probe's error in the middle layers, and in how many of them it is lower on repeated words.

    Each error may be off by its tolerance, so a layer could go either way if the two are within twice that.
    """
    errors = {condition: by_layer(source, "mae", condition) for condition in ("repeated", "unique")}
    close, lower = 2 * source.params.tolerances.error.within, {}
    for layer in after_embedding(source, source.params.routing.reading.middle_layers):
        yield from (cell(f"probe.{name}.L{layer}.mae", "error", each[layer]) for name, each in errors.items())
        gain = errors["unique"][layer].value - errors["repeated"][layer].value
        lower[layer] = boolean_reading(bool(gain > 0), abs(gain), close)
    count = fold(lambda found, _, is_lower: found + is_lower, 0, lower)
    yield cell("probe.lower_error_layers", "exact", count, source["probe"])


EXHIBITS = [
    Exhibit(
        "routing-t8",
        "The writers, their depth, and the probe's R² there. Where there are two, the last is the lock-in.",
        {MECHANISM: writer_cells},
        table=writer_table,
        sequential=r"writer\.label|first_writer\..*",
        paper_models=FAILING_MODELS,
    ),
    Exhibit(
        "routing-f1",
        "The probe's R² for the count, and the right-minus-wrong logit margin, by depth.",
        {MECHANISM: together(per_seed("setup")(r2_cells), writer.margin_cells)},
        figure=dissociation_figure,
    ),
    Exhibit(
        "routing-f3",
        "The probe's R² by layer, for repeated and for unique words.",
        {MECHANISM: condition_cells},
        figure=condition_figure,
        paper_models=("llama-1b",),
    ),
    Exhibit(
        "routing-f5",
        "The probe's R² by depth, with each model's writer starred.",
        {MECHANISM: together(per_seed("setup")(r2_cells), writer.lock_in_cells)},
        figure=depth_figure,
        paper_models=FAILING_MODELS,
    ),
]
