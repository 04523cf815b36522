"""Exhibits of the geometry of counts: principal components of tokens' states, and cosine similarity between positions.

A token's role is `item`, `separator` or `answer`, which is the token that gives the answer. Layers count from 0 here,
as in the paper.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.countscope.present.keys import POSITION
from artifact.papers.countscope.present.stages import IMAGE_PATCHING, LIST_READING, main_exhibit
from artifact.study import plots
from artifact.study.cells import Cell, cell, or_none
from artifact.study.exhibit import Source, View
from artifact.study.keys import LAYER

COSINE_DEPTHS = 5  # How many layers have cells of cosine similarity. The figure shows every layer.
TILES_ACROSS = 4
PITCH_X, PITCH_Y = 1.06, 1.22  # The distance from one tile to the next, where a tile's side is 1.


def spaced_layers(source: Source) -> list[int]:
    """Return a few evenly spaced layers, from layer 1 to the last."""
    return sorted(set(np.linspace(1, source.layers - 1, COSINE_DEPTHS).round().astype(int).tolist()))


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


def cosine_matrix(source: Source, role: str, layer: int) -> pd.DataFrame:
    """Return the cosine similarities of one role and layer, with a row and a column for each position."""
    return rows_at(source, "cosines", role, layer).pivot(index="i", columns="j", values="cosine")


def scatter(ax: Any, points: pd.DataFrame, by: str, size: float, **legend: Any) -> None:
    """Plot the columns `x` and `y`, with a colour and a legend entry for each value of the column `by`."""
    handles = {
        name: ax.scatter(group["x"], group["y"], s=size, color=f"C{index}", lw=0.2, edgecolor="black")
        for index, (name, group) in enumerate(points.groupby(by))
    }
    ax.legend(handles.values(), handles, markerscale=(20 / size) ** 0.5, handletextpad=0, columnspacing=0.6, **legend)


def fit_to_tile(values: pd.Series) -> pd.Series:
    """Rescale the values to lie between 0 and 1, with a small margin."""
    return 0.5 + 0.88 * (values - (values.max() + values.min()) / 2) / (np.ptp(values) or 1)


def draw_tiles(ax: Any, source: Source, role: str, by: str) -> Any:
    """Draw each layer in a square tile, all in one plot. Return the last heat map for a colour bar, or None.

    If `by` is `cosine`, a tile is a heat map. Otherwise it shows the principal components, coloured by that column.
    """
    layers = every_layer(source)
    points, image = [], None
    for index, layer in enumerate(layers):
        left, bottom = index % TILES_ACROSS * PITCH_X, -(index // TILES_ACROSS) * PITCH_Y
        ax.plot(left + np.array([0, 1, 1, 0, 0]), bottom + np.array([0, 0, 1, 1, 0]), color="black", lw=0.5)
        ax.text(left + 0.5, bottom + 1.03, f"layer {layer}", ha="center", va="bottom", size=7)
        if by == "cosine":
            look = {"cmap": plots.COLD_TO_HOT, "vmin": 0, "vmax": 1, "origin": "lower"}
            image = ax.imshow(cosine_matrix(source, role, layer), extent=(left, left + 1, bottom, bottom + 1), **look)
        else:
            rows = rows_at(source, "components", role, layer)
            points.append(rows.assign(x=left + fit_to_tile(rows["x"]), y=bottom + fit_to_tile(rows["y"])))
    if points:
        columns = 9 if by == "number" else 5
        scatter(ax, pd.concat(points), by, size=7, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)
    ax.set(xlim=(-0.05, TILES_ACROSS * PITCH_X), ylim=(bottom - 0.05, PITCH_Y), aspect="equal")
    ax.set_axis_off()
    return image


def tiled_figure(left: tuple[str, str], right: tuple[str, str]) -> Callable[[View], Any]:
    """Draw two plots of tiles for each model. Each is given by the `role` and `by` that `draw_tiles` takes."""

    def draw(view: View) -> Any:
        rows = ceil(max(panel.layers for panel in view.panels) / TILES_ACROSS)
        figure, axes = plots.grid(2 * len(view.panels), columns=2, size=(3.7, 0.6 + rows * 0.98))
        shown = product(view.panels, [("a", *left), ("b", *right)])
        for ax, (panel, (letter, role, by)) in zip(axes, shown, strict=True):
            (source,) = panel.sources.values()
            image = draw_tiles(ax, source, role, by)
            ax.set_title(f"({letter}) {panel.name}: {role} tokens" + ("" if by == "cosine" else f", by {by}"))
        if image:
            figure.colorbar(image, ax=axes, label="Cosine similarity", shrink=0.5, aspect=30)
        return figure

    return draw


def featured_cells(source: Source) -> Iterator[Cell]:
    """Yield the cells of Figure 2, which shows one layer."""
    yield from variance_cells(source, ("answer", "item"), [featured_layer(source)])
    yield from cosine_cells(source, ("item",), [featured_layer(source)])


def featured_figure(view: View) -> Any:
    """Draw the answer tokens' principal components at one layer, beside the items' cosine similarities."""
    figure, axes = plots.grid(2 * len(view.panels), columns=2, size=(3.6, 2.9))
    for left, right, panel in zip(axes[::2], axes[1::2], view.panels, strict=True):
        source = panel.sources[LIST_READING]
        layer = featured_layer(source)
        answers = rows_at(source, "components", "answer", layer)
        scatter(left, answers, "number", size=18, title="Count", loc="center left", bbox_to_anchor=(1, 0.5))
        left.set(title=f"{panel.name}\nPCA of answer tokens, layer {layer}", xlabel="Component 1", ylabel="Component 2")
        matrix = cosine_matrix(source, "item", layer)
        image = plots.heat(right, matrix, matrix.columns, matrix.index, cmap=plots.COLD_TO_HOT, vmin=None, vmax=None)
        figure.colorbar(image, label="Cosine similarity")
        right.set(title=f"Items of two types, layer {layer}", xlabel="Position, type A", ylabel="Position, type B")
    return figure


FROM_0 = " Layers count from 0."
EXHIBITS = [
    main_exhibit(
        "countscope-f2",
        "At a late layer: principal components of the token that gives the answer, coloured by the count, and cosine "
        "similarity between item positions across types." + FROM_0,
        {LIST_READING: featured_cells},
        figure=featured_figure,
    ),
    main_exhibit(
        "countscope-f10",
        "Principal components of items and of separators at every layer, coloured by position." + FROM_0,
        {LIST_READING: lambda source: variance_cells(source, ("item", "separator"), every_layer(source))},
        figure=tiled_figure(("item", "number"), ("separator", "number")),
    ),
    main_exhibit(
        "countscope-f11",
        "Principal components of the token that gives the answer at every layer, by count and by type." + FROM_0,
        {LIST_READING: lambda source: variance_cells(source, ("answer",), every_layer(source))},
        figure=tiled_figure(("answer", "number"), ("answer", "type")),
    ),
    main_exhibit(
        "countscope-f12",
        "Principal components of object tokens, by position, and of answer tokens, by count, at every layer." + FROM_0,
        {IMAGE_PATCHING: lambda source: variance_cells(source, ("item", "answer"), every_layer(source))},
        figure=tiled_figure(("item", "number"), ("answer", "number")),
    ),
    main_exhibit(
        "countscope-f13",
        "Cosine similarity between positions across item types, at every layer. Positions rise to the right and "
        "upward." + FROM_0,
        {LIST_READING: lambda source: cosine_cells(source, ("item", "separator"), spaced_layers(source))},
        figure=tiled_figure(("item", "cosine"), ("separator", "cosine")),
    ),
]
