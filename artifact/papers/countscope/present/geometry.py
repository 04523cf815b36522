"""Exhibits of principal components and cosine similarity."""

from collections.abc import Callable, Iterator
from itertools import product
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading
from artifact.papers.countscope.present.scores import COLD_TO_HOT, IMAGE_PATCHING, LIST_READING, MAIN_TEXT, MAIN_VISION
from artifact.study import plots
from artifact.study.cells import Cell, cell, or_none
from artifact.study.exhibit import Exhibit, Panel, Source, View

COSINE_DEPTHS = 5  # That have cells. The figure shows every layer.
ACROSS, PITCH = 4, (1.06, 1.22)
Layers = Callable[[Source], list[int]]


def across_depth(source: Source) -> list[int]:
    return sorted(set(np.linspace(1, source.layers - 1, COSINE_DEPTHS).round().astype(int).tolist()))


def featured(source: Source) -> list[int]:
    layer = min(source.params.countscope.method.pca_layer.layers(source.layers)[0], source.layers - 1)
    return [min(max(layer, 1), source.layers - 1)]


def select(source: Source, table: str, role: str, layer: int) -> pd.DataFrame:
    rows = source[table]
    return rows[(rows["role"] == role) & (rows["layer"] == layer)]


def every_layer(source: Source) -> list[int]:
    return sorted(source["components"]["layer"].unique().tolist())


def variance_cells(source: Source, roles: tuple[str, ...], layers: Layers = every_layer) -> Iterator[Cell]:
    for role, layer in product(roles, layers(source)):
        rows = select(source, "components", role, layer)
        yield cell(f"{role}.L{layer}.variance", "similarity", or_none(rows["variance"].iloc[0]), rows)


def cosine_cells(source: Source, roles: tuple[str, ...], layers: Layers = across_depth) -> Iterator[Cell]:
    for role, layer in product(roles, layers(source)):
        for row in select(source, "cosines", role, layer).query("i <= j").itertuples():
            yield cell(
                f"{role}.L{layer}.position{row.i}.position{row.j}.cosine",
                "similarity",
                Reading(row.cosine).from_rows(row.row),
            )


def only_source(panel: Panel) -> Source:
    (source,) = panel.sources.values()
    return source


def scatter(ax: Any, points: pd.DataFrame, by: str, size: float, **legend: Any) -> None:
    drawn = {
        name: ax.scatter(group["x"], group["y"], s=size, color=f"C{index}", lw=0.2, edgecolor="black")
        for index, (name, group) in enumerate(points.groupby(by))
    }
    ax.legend(drawn.values(), drawn, markerscale=(20 / size) ** 0.5, handletextpad=0, columnspacing=0.6, **legend)


def cosines(source: Source, role: str, layer: int) -> pd.DataFrame:
    return select(source, "cosines", role, layer).pivot(index="i", columns="j", values="cosine")


def tiles(ax: Any, source: Source, role: str, by: str) -> Any:
    """Draw every layer in a square of its own, in rows of four. Return what a colour bar would explain."""
    points, scale = [], None
    for index, layer in enumerate(layers := every_layer(source)):
        left, bottom = index % ACROSS * PITCH[0], -(index // ACROSS) * PITCH[1]
        ax.plot(left + np.array([0, 1, 1, 0, 0]), bottom + np.array([0, 0, 1, 1, 0]), color="black", lw=0.5)
        ax.text(left + 0.5, bottom + 1.03, f"layer {layer}", ha="center", va="bottom", size=7)
        if by == "cosine":
            look = {"cmap": COLD_TO_HOT, "vmin": 0, "vmax": 1, "origin": "lower"}
            scale = ax.imshow(cosines(source, role, layer), extent=(left, left + 1, bottom, bottom + 1), **look)
        else:
            rows = select(source, "components", role, layer)
            points.append(rows.assign(x=left + fitted(rows["x"]), y=bottom + fitted(rows["y"])))
    if points:
        scatter(
            ax,
            pd.concat(points),
            by,
            size=7,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=9 if by == "number" else 5,
        )
    ax.set(xlim=(-0.05, ACROSS * PITCH[0]), ylim=(-((len(layers) - 1) // ACROSS) * PITCH[1] - 0.05, PITCH[1]))
    ax.set_aspect("equal")
    ax.set_axis_off()
    return scale


def fitted(values: pd.Series) -> pd.Series:
    """Return the values stretched to lie within 0 and 1."""
    return 0.5 + 0.88 * (values - (values.max() + values.min()) / 2) / (np.ptp(values) or 1)


def halves(*shown: tuple[str, str]) -> Callable[[View], Any]:
    """For each model, two grids of all its layers: each of one role, in one colouring."""

    def figure(view: View) -> Any:
        rows = ceil(max(panel.layers for panel in view.panels) / ACROSS)
        drawn, axes = plots.grid(2 * len(view.panels), columns=2, size=(3.7, 0.6 + rows * 0.98))
        for ax, (panel, (letter, (role, by))) in zip(
            axes, product(view.panels, zip("ab", shown, strict=True)), strict=True
        ):
            scale = tiles(ax, only_source(panel), role, by)
            ax.set_title(f"({letter}) {panel.name}: {role} tokens" + ("" if by == "cosine" else f", by {by}"))
        if scale:
            drawn.colorbar(scale, ax=axes, label="Cosine similarity", shrink=0.5, aspect=30)
        return drawn

    return figure


def featured_cells(source: Source) -> Iterator[Cell]:
    yield from variance_cells(source, ("answer", "item"), featured)
    yield from cosine_cells(source, ("item",), featured)


def featured_figure(view: View) -> Any:
    figure, axes = plots.grid(2 * len(view.panels), columns=2, size=(3.6, 2.9))
    for left, right, panel in zip(axes[::2], axes[1::2], view.panels, strict=True):
        (layer,) = featured(source := only_source(panel))
        scatter(
            left,
            select(source, "components", "answer", layer),
            "number",
            size=18,
            title="Count",
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
        left.set(title=f"{panel.name}\nPCA of answer tokens, layer {layer}", xlabel="Component 1", ylabel="Component 2")
        matrix = cosines(source, "item", layer)
        look: dict[str, Any] = {"cmap": COLD_TO_HOT, "vmin": None, "vmax": None}
        figure.colorbar(plots.heat(right, matrix, matrix.columns, matrix.index, **look), label="Cosine similarity")
        right.set(title=f"Items of two types, layer {layer}", xlabel="Position, type A", ylabel="Position, type B")
    return figure


LIST_ROLES = ("item", "separator")
FROM_0 = " Layers count from 0."
EXHIBITS = [
    Exhibit(
        "countscope-f2",
        "At a late layer: principal components of the token that gives the answer, coloured by the count, and cosine "
        "similarity between item positions across types." + FROM_0,
        {LIST_READING: featured_cells},
        figure=featured_figure,
        paper_models=MAIN_TEXT,
    ),
    Exhibit(
        "countscope-f10",
        "Principal components of items and of separators at every layer, coloured by position." + FROM_0,
        {LIST_READING: lambda source: variance_cells(source, LIST_ROLES)},
        figure=halves(("item", "number"), ("separator", "number")),
        paper_models=MAIN_TEXT,
    ),
    Exhibit(
        "countscope-f11",
        "Principal components of the token that gives the answer at every layer, by count and by type." + FROM_0,
        {LIST_READING: lambda source: variance_cells(source, ("answer",))},
        figure=halves(("answer", "number"), ("answer", "type")),
        paper_models=MAIN_TEXT,
    ),
    Exhibit(
        "countscope-f12",
        "Principal components of object tokens, by position, and of answer tokens, by count, at every layer." + FROM_0,
        {IMAGE_PATCHING: lambda source: variance_cells(source, ("item", "answer"))},
        figure=halves(("item", "number"), ("answer", "number")),
        paper_models=MAIN_VISION,
    ),
    Exhibit(
        "countscope-f13",
        "Cosine similarity between positions across item types, at every layer. Positions rise to the right and "
        "upward." + FROM_0,
        {LIST_READING: lambda source: cosine_cells(source, LIST_ROLES)},
        figure=halves(("item", "cosine"), ("separator", "cosine")),
        paper_models=MAIN_TEXT,
    ),
]
