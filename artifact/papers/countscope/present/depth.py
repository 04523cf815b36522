"""Exhibits of the depth at which each count emerges.

CountScope reads a token's count by patching its states into another prompt. Patching only the layers up to L shows what
the token holds at that depth. Layers count from 0 here, as in the paper.
"""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading, first_true, propagate
from artifact.papers.countscope.params import COUNTS
from artifact.papers.countscope.present.captions import COUNTSCOPE, FROM_0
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
    labels = [f"item {at}" if role == "item" else "comma" for at, role in tokens]
    image = plots.heat(ax, counts, labels, layers, written=False, cmap=plots.WHITE_TO_BLUE, vmax=COUNTS[-1])
    for (row, column), count in np.ndenumerate(counts):
        plots.write(ax, column, row, f"{count:g}", image.to_rgba(count), size=8 if len(layers) < 20 else 6.5)
    ax.figure.colorbar(image, label="Most probable count", ticks=COUNTS)
    items = [count == at for (at, role), count in zip(tokens, counts[-1], strict=True) if role == "item"]
    plots.heading(
        ax,
        panel,
        f"with layers 0 to {layers[-1]} patched, {sum(items)} of {len(items)} items read as their own position",
    )
    ax.set(xlabel="Token of the list", ylabel="Patched up to layer")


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


def draw_depths(ax: Any, panel: Panel, score: str) -> Any:
    """Draw a heat map of each number's probability (`p`) or `scaled` probability by depth, and return its image.

    Scaling would turn a flat curve into a column at full strength, so a number that emerges at no layer is hatched.
    """
    values = np.array([plots.measured(panel, (LAYER, DECODED(n), score))[1] for n in COUNTS], float).T
    if score == "scaled":
        values[:, [(DECODED(n), "layer") in panel and panel[DECODED(n), "layer"] is None for n in COUNTS]] = np.nan
    flat = f"not scaled, because the probability varies by less than {VISIBLE:g} over the layers"
    look: dict[str, Any] = {"written": False, "missing": flat, "cmap": plots.WHITE_TO_BLUE, "origin": "upper"}
    ax.set(xlabel="Number that CountScope reads", ylabel="Patched up to layer")
    image = plots.heat(ax, values, COUNTS, range(len(values)), **look)
    ticks = range(0, len(values), ceil(len(values) / 8))
    ax.set_yticks(ticks, [str(layer) for layer in ticks])
    return image


def depth_figure(view: View) -> Any:
    """Draw a row for each model: the probabilities, the same scaled as the paper scales them, and the paper's map."""
    columns = 3 if any(panel.published for panel in view.panels) else 2
    figure, axes = plots.grid(columns * len(view.panels), columns=columns, size=(3.2, 3))
    for index, panel in enumerate(view.panels):
        raw, scaled, *published = axes[index * columns : (index + 1) * columns]
        peaks = [max(plots.finite(plots.measured(panel, (LAYER, DECODED(n), "p"))[1]), default=None) for n in COUNTS]
        image = draw_depths(raw, panel, "p")
        plots.heading(raw, panel, "probabilities", f"the true count, {COUNTS[-1]}, peaks at {plots.span(peaks[-1:])}")
        draw_depths(scaled, panel, "scaled")
        plots.heading(scaled, panel, "each column divided by its peak", f"the peaks are {plots.span(peaks)}")
        for ax in published:
            if panel.published:
                draw_depths(ax, plots.published_panel(panel), "scaled")
                plots.heading(ax, plots.published_panel(panel), "each column divided by its peak")
            else:
                ax.set_axis_off()
    figure.colorbar(image, ax=axes, label="Probability (left), or share of the column's peak", shrink=0.6, aspect=30)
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
        "The most probable count that CountScope reads in each token of a list of five items, when only the layers up "
        "to a given one are patched. The paper's Figure 1 is a sketch of this, whereas ours is measured."
        + COUNTSCOPE
        + FROM_0,
        {LIST_READING: held_cells},
        figure=plots.Chart(
            "Which count does each token hold at each depth?", plots.panel_figure(draw_held, size=(6, 3.4))
        ),
    ),
    main_exhibit(
        "countscope-f6",
        "CountScope reads the last of nine items, with only the layers up to a given one patched. In an image, it "
        "reads the last object together with the background tokens around it. The left map has the probability of "
        "each number. The paper divides each column by its peak, as in the next map. That shows where a number is "
        "most probable, but it gives even a very small peak the darkest colour." + COUNTSCOPE + FROM_0,
        reading(depth_cells),
        figure=plots.Chart("Do greater counts emerge in later layers?", depth_figure),
    ),
]
