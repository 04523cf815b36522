"""Exhibits of the geometry of counts: principal components of tokens' states, and cosine similarity between positions.

A token's role is `item`, `separator` or `answer`, which is the token that gives the answer. Layers count from 0 here,
as in the paper.
"""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.countscope.params import COUNTS
from artifact.papers.countscope.present.captions import FROM_0
from artifact.papers.countscope.present.keys import POSITION
from artifact.papers.countscope.present.stages import IMAGE_PATCHING, LIST_READING, main_exhibit
from artifact.study import plots
from artifact.study.cells import Cell, cell, or_none
from artifact.study.exhibit import Panel, Source, View
from artifact.study.keys import LAYER, select

DEPTHS = 5  # How many layers Figures 10 to 13 show. Only those have cells of cosine similarity.
TOKENS = {"item": "Items", "separator": "Commas", "answer": "Last token"}
NO_POINTS = "The points are in the stored measurement, and not in a file of cells."


def spaced_layers(model: Source | Panel) -> list[int]:
    """Return a few evenly spaced layers, from layer 1 to the last."""
    return sorted(set(np.linspace(1, model.layers - 1, DEPTHS).round().astype(int).tolist()))


def featured_layer(source: Source) -> int:
    """Return the layer of Figure 2. It is never layer 0, unless the model has no other."""
    layer = source.params.countscope.method.pca_layer.layers(source.layers)[0]
    return min(max(layer, 1), source.layers - 1)


def every_layer(source: Source) -> list[int]:
    """Return all the layers at which principal components were measured."""
    return sorted(source["components"]["layer"].unique().tolist())


def rows_at(source: Source, table: str, role: str, layer: int) -> pd.DataFrame:
    """Return a stored table's rows for one role and layer."""
    rows = source[table]
    return rows[(rows["role"] == role) & (rows["layer"] == layer)]


def variance_cells(source: Source, roles: Iterable[str], layers: Iterable[int]) -> Iterator[Cell]:
    """Yield the share of variance that the two plotted components explain, for each role and layer."""
    for role, layer in product(roles, layers):
        rows = rows_at(source, "components", role, layer)
        yield cell((role, LAYER(layer), "variance"), "similarity", or_none(rows["variance"].iloc[0]), rows)


def cosine_cells(source: Source, roles: Iterable[str], layers: Iterable[int]) -> Iterator[Cell]:
    """Yield the cosine similarity of each pair of positions, for each role and layer."""
    for role, layer in product(roles, layers):
        for row in rows_at(source, "cosines", role, layer).query("i <= j").itertuples():
            yield cell((role, LAYER(layer), POSITION(row.i), POSITION(row.j), "cosine"), "similarity", row.cosine, row)


def draw_cosines(ax: Any, panel: Panel, role: str, layer: int, **look: Any) -> Any:
    """Draw the cosine similarities of one role and layer as a heat map over positions, and return its image."""
    pattern = (role, LAYER(layer), POSITION, POSITION, "cosine")
    cosines = {pair: panel[key] for pair, key in select(panel.by_key, pattern).items()}
    positions = sorted({position for pair in cosines for position in pair})
    matrix = [[cosines.get((min(i, j), max(i, j))) for j in positions] for i in positions]
    return plots.heat(ax, matrix, positions, positions, **look)


def draw_components(ax: Any, panel: Panel, role: str, layer: int, by: str) -> dict[Any, Any]:
    """Plot the first two principal components, coloured by the column `by`, and return the colour of each value.

    Numbers are ordered, so they get an ordered scale. Types of item get distinct colours.
    """
    from matplotlib import colormaps

    (source,) = panel.sources.values()
    rows = rows_at(source, "components", role, layer)
    if by == "number":
        colours = {n: colormaps[plots.SEQUENTIAL]((n - 1) / (COUNTS[-1] - 1)) for n in sorted(set(rows[by]))}
    else:
        colours = {name: colormaps["tab10"](index % 10) for index, name in enumerate(sorted(set(rows[by])))}
    ax.scatter(rows["x"], rows["y"], s=14, c=[colours[value] for value in rows[by]], lw=0.2, edgecolor="black")
    return colours


def explain_points(ax: Any, colours: dict[Any, Any], title: str) -> None:
    """Put a legend for the colours of the points to the right of a plot."""
    from matplotlib.lines import Line2D

    dots = [Line2D([], [], ls="", marker="o", ms=4.5, color=colour) for colour in colours.values()]
    look = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "handletextpad": 0, "labelspacing": 0.15, "fontsize": 7}
    ax.legend(dots, map(str, colours), title=title, **look)


def explained(panel: Panel, role: str, layer: int) -> str:
    """Say how much of the variance the two plotted components explain."""
    share = panel[role, LAYER(layer), "variance"]
    return "no variance" if share is None else f"{share:.0%} of variance"


def layer_rows(view: View, per_model: int) -> tuple[Any, list[tuple[Panel, dict[int, Any]]]]:
    """Return a figure with this many rows for each model, and each row's panel with its plots by layer."""
    panels = [panel for panel in view.panels for _ in range(per_model)]
    figure, axes = plots.grid(DEPTHS * len(panels), columns=DEPTHS, size=(1.75, 1.75))
    rows = []
    for index, panel in enumerate(panels):
        layers, row = spaced_layers(panel), axes[index * DEPTHS : (index + 1) * DEPTHS]
        for unused in row[len(layers) :]:
            unused.set_axis_off()
        rows.append((panel, dict(zip(layers, row, strict=False))))
    return figure, rows


def row_label(panel: Panel, role: str) -> str:
    """Return the label of a row of plots, which names the model and the tokens."""
    return f"{textwrap.fill(panel.name, 22)}\n{TOKENS[role]}"


def components_figure(*shown: tuple[str, str]) -> Callable[[View], Any]:
    """Draw principal components at a few layers, with a row for each `role` and `by` that `draw_components` takes.

    A file of cells has no points, so from such a file the figure shows how much variance they explain in each layer.
    """

    def draw_variance(ax: Any, view: View, panel: Panel) -> None:
        for role, colour in zip(dict(shown), plots.COLOURS, strict=False):
            plots.line(ax, view, panel, (role, LAYER, "variance"), color=colour, label=TOKENS[role].lower())
        plots.heading(ax, panel, NO_POINTS)
        ax.set(xlabel="Layer", ylabel="Share of variance in two components", ylim=(0, 1))

    def draw(view: View) -> Any:
        if not view.panels[0].sources:
            return plots.panel_figure(draw_variance)(view)
        figure, rows = layer_rows(view, len(shown))
        for (panel, axes), (role, by) in zip(rows, cycle(shown)):
            for layer, ax in axes.items():
                colours = draw_components(ax, panel, role, layer, by)
                ax.set(title=f"Layer {layer}\n{explained(panel, role, layer)}", xticks=[], yticks=[])
                ax.spines[:].set(visible=True, color=plots.GREY)
            axes[min(axes)].set_ylabel(row_label(panel, role))
            explain_points(ax, colours, "Type" if by == "type" else "Count" if role == "answer" else "Position")
        return figure

    return draw


def cosine_figure(view: View) -> Any:
    """Draw the cosine similarities at a few layers, with a row for the items and one for the separators."""
    figure, rows = layer_rows(view, 2)
    negative = any(value < 0 for panel in view.panels for value in plots.finite(panel.measured.values()))
    scale: dict[str, Any] = {"cmap": plots.DIVERGING, "vmin": -1} if negative else {}
    for (panel, axes), role in zip(rows, cycle(("item", "separator"))):
        for layer, ax in axes.items():
            image = draw_cosines(ax, panel, role, layer, written=False, **scale)
            for axis in (ax.xaxis, ax.yaxis):
                ends = axis.get_ticklocs()[[0, -1]]
                axis.set_ticks(ends, [axis.get_major_formatter()(end) for end in ends])
            ax.set_title(f"Layer {layer}")
            ax.set_xlabel("Position", labelpad=-6)
        axes[min(axes)].set_ylabel(f"{row_label(panel, role)}: position")
    figure.colorbar(image, ax=figure.axes, label="Cosine similarity", aspect=30, pad=0.02)
    return figure


def featured_cells(source: Source) -> Iterator[Cell]:
    """Yield the cells of Figure 2, which shows one layer."""
    yield from variance_cells(source, ("answer", "item"), [featured_layer(source)])
    yield from cosine_cells(source, ("item",), [featured_layer(source)])


def featured_figure(view: View) -> Any:
    """Draw the answer tokens' principal components at one layer, beside the items' cosine similarities."""
    figure, axes = plots.grid(2 * len(view.panels), columns=2, size=(3.8, 3))
    for left, right, panel in zip(axes[::2], axes[1::2], view.panels, strict=True):
        (layer,) = panel.along("answer", LAYER, "variance")
        if panel.sources:
            explain_points(left, draw_components(left, panel, "answer", layer, "number"), "Count")
        else:
            plots.say(left, NO_POINTS)
        plots.heading(left, panel, f"last token, layer {layer} ({explained(panel, 'answer', layer)})")
        left.set(xlabel="Principal component 1", ylabel="Principal component 2")
        figure.colorbar(draw_cosines(right, panel, "item", layer, vmin=None, vmax=None), label="Cosine similarity")
        plots.heading(right, panel, f"items, layer {layer}")
        right.set(xlabel="Position in a list of one fruit", ylabel="Position in a list of another fruit")
    return figure


FEW_LAYERS = (
    " Each point is one token of one prompt, and each plot has its own axes. The paper shows every layer, and we show "
    "a few evenly spaced ones." + FROM_0
)
COSINES = (
    " By default, the hidden state at position 1 is subtracted from the others first, so the positions start at 2."
)
EXHIBITS = [
    main_exhibit(
        "countscope-f2",
        "Hidden states in one late layer. Left: the first two principal components of the prompt's last token, which "
        "gives the answer, with a point for each list. Right: the mean cosine similarity between items at each two "
        "positions, in lists of different fruits." + COSINES + FROM_0,
        {LIST_READING: featured_cells},
        figure=plots.Chart("Are hidden states arranged by the count, whatever is counted?", featured_figure),
    ),
    main_exhibit(
        "countscope-f10",
        "The first two principal components of the hidden states of a list's items (top) and commas (bottom), coloured "
        "by their position in the list." + FEW_LAYERS,
        {LIST_READING: lambda source: variance_cells(source, ("item", "separator"), every_layer(source))},
        figure=plots.Chart(
            "In which layers are items and commas arranged by their position?",
            components_figure(("item", "number"), ("separator", "number")),
        ),
    ),
    main_exhibit(
        "countscope-f11",
        "The first two principal components of the hidden state of the prompt's last token, which gives the answer. "
        "The same points are coloured by the true count (top) and by the type of item (bottom)." + FEW_LAYERS,
        {LIST_READING: lambda source: variance_cells(source, ("answer",), every_layer(source))},
        figure=plots.Chart(
            "Is the last token's state arranged by the count, or by what is counted?",
            components_figure(("answer", "number"), ("answer", "type")),
        ),
    ),
    main_exhibit(
        "countscope-f12",
        "The first two principal components of the hidden states of an image's objects, coloured by their position "
        "(top), and of the prompt's last token, coloured by the true count (bottom)." + FEW_LAYERS,
        {IMAGE_PATCHING: lambda source: variance_cells(source, ("item", "answer"), every_layer(source))},
        figure=plots.Chart(
            "In images, are objects arranged by their position, and the last token by the count?",
            components_figure(("item", "number"), ("answer", "number")),
        ),
    ),
    main_exhibit(
        "countscope-f13",
        "The mean cosine similarity between the hidden states at each two positions, in lists of different fruits, for "
        "items (top) and commas (bottom). A diagonal that stands out means that a position has the same representation "
        "whatever is counted. The paper shows every layer, and we show a few evenly spaced ones." + COSINES + FROM_0,
        {LIST_READING: lambda source: cosine_cells(source, ("item", "separator"), spaced_layers(source))},
        figure=plots.Chart("Does a position have the same state in lists of different items?", cosine_figure),
    ),
]
