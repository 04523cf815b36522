"""Exhibits of the depth at which each count emerges.

CountScope reads a token's count by patching its states into another prompt. Patching only the layers up to L shows what
the token holds at that depth. Layers count from 0 here, as in the paper.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading, first_true, propagate
from artifact.papers.countscope.params import COUNTS
from artifact.papers.countscope.present.keys import DECODED
from artifact.papers.countscope.present.scores import P_COLUMNS, by_decoded_number, half_reached, leaders, mean_cells
from artifact.papers.countscope.present.stages import LIST_READING, main_exhibit, reading
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Panel, Source, View
from artifact.study.keys import LAYER, Axis

VISIBLE = 0.01  # If a number's probability varies less than this with depth, it emerges at no layer.
TOKENS = {role: Axis("position", role) for role in ("item", "separator")}


def held_cells(source: Source) -> Iterator[Cell]:
    """Yield, for each token and depth, the probability of the token's own count and the most probable count."""
    if "held" not in source:
        return
    for (role, position), rows in source["held"].groupby(["role", "position"]):
        token = TOKENS[role](position)
        own_count = position + (role == "separator")  # A separator announces the item after it.
        yield from mean_cells(source, rows, (token, LAYER, "p"), f"p{own_count}")
        for layer, leader in leaders(rows.groupby("layer")[P_COLUMNS].mean(), source.params.tie_window).items():
            count = propagate(lambda column: COUNTS[P_COLUMNS.index(column)], leader)
            yield cell((token, LAYER(layer), "count"), "exact", count, rows[rows["layer"] == layer])


def draw_held(ax: Any, _view: View, panel: Panel) -> None:
    """Draw the most probable count of each token of the list at each depth."""
    layers = panel.along(TOKENS["item"](1), LAYER, "count")
    tokens = sorted((at, role) for role in TOKENS for at in panel.along(TOKENS[role], LAYER(layers[0]), "count"))
    counts = np.array([plots.measured(panel, (TOKENS[role](at), LAYER, "count"))[1] for at, role in tokens]).T
    labels = [f"item {at}" if role == "item" else "," for at, role in tokens]
    plots.heat(ax, counts, labels, layers, written=False, cmap="Greys", vmin=1, vmax=6)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > 3 else "black"
        ax.text(column, row, count, ha="center", va="center", color=colour, size=8 if len(layers) < 20 else 6.5)
    ax.set(xlabel="Token of the list", ylabel="Last patched layer")


def depth_cells(source: Source) -> Iterator[Cell]:
    """Yield each number's probability by depth, the same divided by its peak, and the layer of half that peak."""
    rows = source["depth"]
    yield from mean_cells(source, by_decoded_number(rows, COUNTS), (LAYER, DECODED, "p"))
    for n in COUNTS:
        p = rows.groupby("layer")[f"p{n}"].mean()
        scaled = p / max(p.max(), np.finfo(float).tiny)
        for layer, share in scaled.items():
            yield cell((LAYER(layer), DECODED(n), "scaled"), "probability", share, rows)
        emergence = half_reached(source, scaled, 1) if np.ptp(p) >= VISIBLE else None
        yield cell((DECODED(n), "layer"), "layer", emergence, rows)


def depth_figure(view: View) -> Any:
    """Draw each number's scaled probability by depth, with the paper's map to the right of ours."""
    sides = 2 if any(panel.published for panel in view.panels) else 1
    figure, axes = plots.grid(sides * len(view.panels), columns=sides, size=(3.3, 3.2))
    for index, panel in enumerate(view.panels):
        peaks = {n: max(plots.measured(panel, (LAYER, DECODED(n), "p"))[1]) for n in COUNTS}
        with_peaks = [f"{n}\n" + f"{peak:.2f}".removeprefix("0") for n, peak in peaks.items()]
        maps = plots.ours_and_published(panel, f"({chr(ord('a') + index)}) {panel.name}", width=32)
        for side, (title, values) in enumerate(maps[:sides]):
            ax = axes[index * sides + side]
            scaled = np.array([plots.curve(values, (LAYER, DECODED(n), "scaled"))[1] for n in COUNTS], float).T
            if not scaled.size:
                ax.set_axis_off()
                continue
            scaled[:, [values.get((DECODED(n), "layer"), 0) is None for n in COUNTS]] = np.nan
            x = COUNTS if side else with_peaks
            image = plots.heat(ax, scaled, x, range(len(scaled)), written=False, cmap=plots.COLD_TO_HOT, origin="upper")
            ax.set(title=title, xlabel=f"Decoded number{'' if side else ', and its peak'}", ylabel="Last patched layer")
    figure.colorbar(image, ax=axes, label="Probability, over its column's peak", shrink=0.6, aspect=30)
    return figure


def first_lead(probabilities: pd.DataFrame, column: str, tie_window: float) -> Reading:
    """Return the index of the first row in which this column is the most probable."""
    return first_true({index: leader.equals(column) for index, leader in leaders(probabilities, tie_window).items()})


def emergence_cells(source: Source) -> Iterator[Cell]:
    """Yield the last layer at which 1 is the most probable number, and the first at which 9 is."""
    p = source["depth"].groupby("layer")[P_COLUMNS].mean()
    scores = p / p.max() if source.params.countscope.reading.emergence_on == "scaled" else p
    window = source.params.tie_window
    yield cell(("emergence", "first_layer"), "layer", first_lead(scores[::-1], P_COLUMNS[0], window), source["depth"])
    yield cell(("emergence", "last_layer"), "layer", first_lead(scores, P_COLUMNS[-1], window), source["depth"])


EXHIBITS = [
    main_exhibit(
        "countscope-f1",
        "The count that each token of a list of five holds at each depth: the number that CountScope reads with the "
        "layers up to that one patched. The paper sketches this, and ours is measured. Layers count from 0.",
        {LIST_READING: held_cells},
        figure=plots.panel_figure(draw_held, size=(5, 3.6)),
    ),
    main_exhibit(
        "countscope-f6",
        "CountScope on the last of nine items, or on the last of nine objects with its ring, with only the first "
        "layers patched. Each number is scaled by its peak, and is blank if it does not vary. Layers count from 0.",
        reading(depth_cells),
        figure=depth_figure,
    ),
]
