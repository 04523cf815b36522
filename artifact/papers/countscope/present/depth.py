"""Exhibits of what CountScope reads when only the first layers are patched. Layers count from 0."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading, first_true, propagate
from artifact.papers.countscope.params import COUNTS
from artifact.papers.countscope.present.scores import (
    COLD_TO_HOT,
    IMAGE_PATCHING,
    LIST_READING,
    MAIN,
    MAIN_TEXT,
    P_COLUMNS,
    decoded,
    half_reached,
    leaders,
    mean_cells,
)
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View

VISIBLE = 0.01  # A number whose probability varies less than this with depth has no depth of its own.


def held_cells(source: Source) -> Iterator[Cell]:
    for (role, position), rows in source["held"].groupby(["role", "position"]) if "held" in source else ():
        own = position + (role == "separator")  # A separator announces the item after it.
        yield from mean_cells(source, rows, "{role}{position}.L{layer}.p", f"p{own}")
        for layer, read in leaders(rows.groupby("layer")[P_COLUMNS].mean(), source.params.tie_window).items():
            count = propagate(lambda column: int(column[1:]), read)
            yield cell(f"{role}{position}.L{layer}.count", "exact", count, rows[rows["layer"] == layer])


def held_figure(view: View) -> Any:
    figure, axes = plots.grid(len(view.panels), size=(5, 3.6))
    for ax, panel in zip(axes, view.panels, strict=True):
        tokens = sorted(panel.parts(0), key=lambda token: (token[-1], token))
        layers, _ = plots.measured(panel, "item1.L#.count")
        counts = np.array([plots.measured(panel, f"{token}.L#.count")[1] for token in tokens]).T
        labels = [f"item {token[-1]}" if token.startswith("item") else "," for token in tokens]
        plots.heat(ax, counts, labels, layers, written=False, cmap="Greys", vmin=1, vmax=6)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > 3 else "black"
            ax.text(column, row, count, ha="center", va="center", color=colour, size=8 if len(layers) < 20 else 6.5)
        ax.set(title=panel.name, xlabel="Token of the list", ylabel="Last patched layer")
    return figure


def depth_cells(source: Source) -> Iterator[Cell]:
    rows = source["depth"]
    yield from mean_cells(source, decoded(rows, COUNTS), "L{layer}.decoded{decoded}.p")
    for n in COUNTS:
        p = rows.groupby("layer")[f"p{n}"].mean()
        scaled = p / max(p.max(), np.finfo(float).tiny)
        yield from (cell(f"L{layer}.decoded{n}.scaled", "probability", each, rows) for layer, each in scaled.items())
        yield cell(
            f"decoded{n}.layer", "layer", half_reached(source, scaled, 1) if np.ptp(p) >= VISIBLE else None, rows
        )


def depth_figure(view: View) -> Any:
    def peak(panel: Panel, n: int) -> str:
        return f"{max(plots.measured(panel, f'L#.decoded{n}.p')[1]):.2f}".removeprefix("0")

    sides = 2 if any(panel.expected for panel in view.panels) else 1
    figure, axes = plots.grid(sides * len(view.panels), columns=sides, size=(3.3, 3.2))
    for index, panel in enumerate(view.panels):
        shown = [
            (
                f"({chr(97 + index)}) {panel.name}",
                panel.values,
                [f"{n}\n{peak(panel, n)}" for n in COUNTS],
                ", and its peak",
            ),
            (textwrap.fill(panel.expected_from, 32), panel.expected, [*map(str, COUNTS)], ""),
        ]
        for ax, (title, values, labels, more) in zip(axes[index * sides : (index + 1) * sides], shown, strict=False):
            scaled = np.array([plots.curve(values, f"L#.decoded{n}.scaled")[1] for n in COUNTS], float).T
            if not scaled.size:
                ax.set_axis_off()
                continue
            scaled[:, [values.get(f"decoded{n}.layer", 0) is None for n in COUNTS]] = np.nan
            image = plots.heat(ax, scaled, labels, range(len(scaled)), written=False, cmap=COLD_TO_HOT, origin="upper")
            ax.set(title=title, xlabel=f"Decoded number{more}", ylabel="Last patched layer")
    figure.colorbar(image, ax=axes, label="Probability, over its column's peak", shrink=0.6, aspect=30)
    return figure


def first_lead(probabilities: pd.DataFrame, column: str, tie_window: float) -> Reading:
    """Return the index of the first row in which a column leads."""
    return first_true({index: each.equals(column) for index, each in leaders(probabilities, tie_window).items()})


def emergence_cells(source: Source) -> Iterator[Cell]:
    """The last layer at which 1 leads, and the first at which 9 does."""
    p = source["depth"].groupby("layer")[P_COLUMNS].mean()
    scores = p / p.max() if source.params.countscope.reading.emergence_on == "scaled" else p
    window = source.params.tie_window
    yield cell("emergence.first_layer", "layer", first_lead(scores[::-1], P_COLUMNS[0], window), source["depth"])
    yield cell("emergence.last_layer", "layer", first_lead(scores, P_COLUMNS[-1], window), source["depth"])


EXHIBITS = [
    Exhibit(
        "countscope-f1",
        "The count that each token of a list of five holds at each depth: the number that CountScope reads with the "
        "layers up to that one patched. The paper sketches this, and ours is measured. Layers count from 0.",
        {LIST_READING: held_cells},
        figure=held_figure,
        paper_models=MAIN_TEXT,
    ),
    Exhibit(
        "countscope-f6",
        "CountScope on the last of nine items, or on the last of nine objects with its ring, with only the first "
        "layers patched. Each number is scaled by its peak, and is blank if it does not vary. Layers count from 0.",
        {LIST_READING: depth_cells, IMAGE_PATCHING: depth_cells},
        figure=depth_figure,
        paper_models=MAIN,
    ),
]
