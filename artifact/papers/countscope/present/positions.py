"""Exhibits of what CountScope reads at each position of a list or an image."""

import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from artifact.papers.countscope.params import COUNTS, LONGEST
from artifact.papers.countscope.present.scores import (
    COLD_TO_HOT,
    IMAGE_PATCHING,
    LIST_READING,
    MAIN,
    MAIN_TEXT,
    MAIN_VISION,
    decoded,
    mean_cells,
)
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Source, View

CATEGORIES = {"monotypic": "monotypic", "unique": "polytypic"}  # In the paper's words.


def position_cells(role: str) -> Callable[[Source], Iterator[Cell]]:
    """As in the paper, only the images' map is renormalised, since it shows five of the nine numbers."""

    def derive(source: Source) -> Iterator[Cell]:
        rows = source["positions"].query("role == @role")
        rows = decoded(rows, COUNTS[: rows["n"].max()], renormalise=rows["n"].max() < LONGEST)
        yield from mean_cells(source, rows, "{category}.position{position}.decoded{decoded}.p")
        if role == "item":
            yield from mean_cells(source, rows.query("position == decoded"), "{category}.own_position.p")

    return derive


def position_figure(role: str, *, stacked: bool) -> Callable[[View], Any]:
    """The paper's panels run across or are stacked. Its own values go below or beside them."""

    def figure(view: View) -> Any:
        maps = [(panel, category) for panel in view.panels for category in panel.parts(0)]
        sides = 2 if any(panel.expected for panel in view.panels) else 1
        drawn, axes = plots.grid(sides * len(maps), columns=sides if stacked else len(maps), size=(2.6, 2.6))
        for index, (panel, category) in enumerate(maps):
            xs, _ = plots.measured(panel, f"{category}.position#.decoded1.p")
            ys, _ = plots.measured(panel, f"{category}.position1.decoded#.p")
            titles = {
                f"({chr(97 + index)}) {panel.name},\n{CATEGORIES[category]}": panel.values,
                textwrap.fill(panel.expected_from, 28): panel.expected,
            }
            own = axes[index * sides : (index + 1) * sides] if stacked else axes[index :: len(maps)]
            for ax, (title, values) in zip(own, titles.items(), strict=False):
                matrix = [[values.get(f"{category}.position{x}.decoded{y}.p") for x in xs] for y in ys]
                image = plots.heat(ax, matrix, xs, ys, cmap=COLD_TO_HOT, origin="upper")
                ax.set(title=title, xlabel=f"Position of the {role}", ylabel="Decoded number")
        drawn.colorbar(image, ax=axes, label="Probability", shrink=0.6, aspect=30)
        return drawn

    return figure


def ring_cells(source: Source) -> Iterator[Cell]:
    for n, rows in source["rings"].groupby("n"):
        totals = decoded(rows, COUNTS[:n], renormalise=True).query("decoded == n")
        yield from mean_cells(source, totals, "n{n}.position{position}.p")
        yield from mean_cells(source, totals, "n{n}.mean.p")


def ring_figure(view: View) -> Any:
    shown = [(panel, int(name[1:])) for panel in view.panels for name in panel.parts(0)]
    figure, axes = plots.grid(len(shown), columns=2)
    for ax, (panel, n) in zip(axes, shown, strict=True):
        plots.bars(ax, view, panel, {str(position): f"n{n}.position{position}.p" for position in range(1, n + 1)})
        ax.set(
            title=f"{panel.name}, N = {n}", xlabel="Position of the object", ylabel=f"Probability of {n}", ylim=(0, 1)
        )
    return figure


EXHIBITS = [
    Exhibit(
        "countscope-f3",
        "CountScope on each object with its ring of background: the probability of the total N, renormalised over 1 "
        "to N. The five bars are the last row of Figure 4's map for images.",
        {IMAGE_PATCHING: ring_cells},
        figure=ring_figure,
        paper_models=MAIN_VISION,
    ),
    Exhibit(
        "countscope-f4",
        "CountScope on each item of nine, and on each object of five with its ring of background. The map for "
        "images is renormalised over 1 to 5.",
        {LIST_READING: position_cells("item"), IMAGE_PATCHING: position_cells("item")},
        figure=position_figure("item", stacked=False),
        paper_models=MAIN,
    ),
    Exhibit(
        "countscope-f7",
        "CountScope on each separator of a list of nine.",
        {LIST_READING: position_cells("separator")},
        figure=position_figure("separator", stacked=True),
        paper_models=MAIN_TEXT,
    ),
]
