"""Exhibits of the count that CountScope reads at each position of a list or an image.

An object in an image is read together with its ring, the background tokens that surround it.
"""

from collections.abc import Callable, Iterator
from typing import Any

from artifact.papers.countscope.params import COUNTS, LONGEST
from artifact.papers.countscope.present.keys import CATEGORY, DECODED, POSITION
from artifact.papers.countscope.present.scores import P_COLUMNS, by_decoded_number, mean_cells
from artifact.papers.countscope.present.stages import IMAGE_PATCHING, LIST_READING, main_exhibit, reading
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Derive, Panel, Source, View
from artifact.study.keys import LENGTH

CATEGORY_TITLES = {"monotypic": "monotypic", "unique": "polytypic"}  # In the paper's words.


def position_cells(role: str) -> Derive:
    """Derive the probability of each number at each position, for items or for separators.

    As in the paper, only the map for images is renormalised, because it shows five of the nine numbers.
    """

    def derive(source: Source) -> Iterator[Cell]:
        rows = source["positions"].query("role == @role")
        rows = by_decoded_number(rows, COUNTS[: rows["n"].max()], renormalise=rows["n"].max() < LONGEST)
        yield from mean_cells(source, rows, (CATEGORY, POSITION, DECODED, "p"))
        if role == "item":
            yield from mean_cells(source, rows.query("position == decoded"), (CATEGORY, "own_position", "p"))

    return derive


def position_figure(role: str, *, stacked: bool) -> Callable[[View], Any]:
    """Draw a heat map of position against decoded number, for each model and category.

    Our maps form a row with the paper's below them or, if `stacked`, a column with the paper's to their right.
    """

    def draw(view: View) -> Any:
        corner = (CATEGORY, POSITION(1), DECODED(1), "p")
        maps = [(panel, category) for panel in view.panels for category in panel.along(*corner)]
        sides = 2 if any(panel.published for panel in view.panels) else 1
        figure, axes = plots.grid(sides * len(maps), columns=sides if stacked else len(maps), size=(2.6, 2.6))
        for index, (panel, category) in enumerate(maps):
            xs = panel.along(category, POSITION, DECODED(1), "p")
            ys = panel.along(category, POSITION(1), DECODED, "p")
            our_title = f"({chr(ord('a') + index)}) {panel.name},\n{CATEGORY_TITLES[category]}"
            pair = axes[index * sides : (index + 1) * sides] if stacked else axes[index :: len(maps)]
            for ax, (title, values) in zip(pair, plots.ours_and_published(panel, our_title, width=28), strict=False):
                matrix = [[values.get((category, POSITION(x), DECODED(y), "p")) for x in xs] for y in ys]
                image = plots.heat(ax, matrix, xs, ys, cmap=plots.COLD_TO_HOT, origin="upper")
                ax.set(title=title, xlabel=f"Position of the {role}", ylabel="Decoded number")
        figure.colorbar(image, ax=axes, label="Probability", shrink=0.6, aspect=30)
        return figure

    return draw


def ring_cells(source: Source) -> Iterator[Cell]:
    """Yield the probability that CountScope reads the image's total at each object, and its mean over the objects.

    It is renormalised over the numbers up to the total. Formats 1 and 2 stored only the total's own probability,
    which cannot be renormalised. They give that under the name `raw_p`, and the cells named `p` are absent.
    """
    if not {*P_COLUMNS} <= {*source["rings"].columns}:
        yield from mean_cells(source, source["rings"], (LENGTH, POSITION, "raw_p"), "p")
        yield from mean_cells(source, source["rings"], (LENGTH, "mean", "raw_p"), "p")
        return
    for n, rows in source["rings"].groupby("n"):
        totals = by_decoded_number(rows, COUNTS[:n], renormalise=True).query("decoded == n")
        yield from mean_cells(source, totals, (LENGTH, POSITION, "p"))
        yield from mean_cells(source, totals, (LENGTH, "mean", "p"))


def ring_score(panel: Panel) -> str:
    """Return the name of the probability that a panel of Figure 3 has: `p`, or `raw_p` if it is not renormalised."""
    return "raw_p" if panel.along(LENGTH, "mean", "raw_p") else "p"


def draw_rings(ax: Any, view: View, panel: Panel, n: int) -> None:
    """Draw a bar for each object of the images with n objects."""
    score = ring_score(panel)
    plots.bars(ax, view, panel, {str(position): (LENGTH(n), POSITION(position), score) for position in COUNTS[:n]})
    label = f"Probability of {n}" + (", not renormalised" if score == "raw_p" else "")
    ax.set(title=f"{panel.name}, N = {n}", xlabel="Position of the object", ylabel=label, ylim=(0, 1))


EXHIBITS = [
    main_exhibit(
        "countscope-f3",
        "CountScope on each object with its ring of background: the probability of the total N, renormalised over 1 "
        "to N. The five bars are the last row of Figure 4's map for images.",
        {IMAGE_PATCHING: ring_cells},
        figure=plots.panel_figure(draw_rings, lambda panel: panel.along(LENGTH, "mean", ring_score(panel)), columns=2),
    ),
    main_exhibit(
        "countscope-f4",
        "CountScope on each item of nine, and on each object of five with its ring of background. The map for "
        "images is renormalised over 1 to 5.",
        reading(position_cells("item")),
        figure=position_figure("item", stacked=False),
    ),
    main_exhibit(
        "countscope-f7",
        "CountScope on each separator of a list of nine.",
        {LIST_READING: position_cells("separator")},
        figure=position_figure("separator", stacked=True),
    ),
]
