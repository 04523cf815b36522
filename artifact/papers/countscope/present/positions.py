"""Exhibits of the count that CountScope reads at each position of a list or an image.

An object in an image is read together with its ring, the background tokens that surround it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from artifact.papers.countscope.params import COUNTS, LONGEST
from artifact.papers.countscope.present.captions import COUNTSCOPE
from artifact.papers.countscope.present.keys import CATEGORY, DECODED, POSITION
from artifact.papers.countscope.present.scores import P_COLUMNS, by_decoded_number, mean_cells
from artifact.papers.countscope.present.stages import IMAGE_PATCHING, LIST_READING, main_exhibit, reading
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Derive, Panel, Source, View
from artifact.study.keys import LENGTH

CATEGORY_TITLES = {"monotypic": "items of one type", "unique": "items that all differ"}
AT_A_POSITION = r".*\.position\d+\..*"  # Matches the names of the cells that are not means over the positions.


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


def draw_positions(ax: Any, panel: Panel, category: str, role: str) -> Any:
    """Draw a heat map of position against the number that is read, and return its image.

    The heading says how often the most probable number is the token's own count. A separator announces the next item,
    so its own count is its position plus 1.
    """
    positions, numbers = (
        panel.along(category, POSITION, DECODED(1), "p"),
        panel.along(category, POSITION(1), DECODED, "p"),
    )
    values = panel.measured
    p = np.array([[values.get((category, POSITION(x), DECODED(y), "p")) for x in positions] for y in numbers], float)
    leading = np.array(numbers)[np.nan_to_num(p).argmax(axis=0)]
    own, name = (np.add(positions, 1), "position + 1") if role == "separator" else (positions, "own position")
    plots.heading(ax, panel, CATEGORY_TITLES[category], f"{name} leads at {sum(leading == own)} of {len(positions)}")
    ax.set(xlabel=f"Position of the {role}", ylabel="Number that CountScope reads")
    return plots.heat(ax, p, positions, numbers, cmap=plots.WHITE_TO_BLUE, origin="upper")


def position_figure(role: str, *, stacked: bool) -> Callable[[View], Any]:
    """Draw a heat map of position against decoded number, for each model and category.

    Our maps form a row with the paper's below them or, if `stacked`, a column with the paper's to their right.
    """

    def draw(view: View) -> Any:
        corner = (CATEGORY, POSITION(1), DECODED(1), "p")
        maps = [(panel, category) for panel in view.panels for category in panel.along(*corner)]
        sides = 2 if any(panel.published for panel in view.panels) else 1
        figure, axes = plots.grid(sides * len(maps), columns=sides if stacked else len(maps), size=(2.9, 2.9))
        for index, (panel, category) in enumerate(maps):
            pair = axes[index * sides : (index + 1) * sides] if stacked else axes[index :: len(maps)]
            for ax, side in zip(pair, (panel, plots.published_panel(panel)), strict=False):
                if category in side.along(*corner):
                    image = draw_positions(ax, side, category, role)
                else:
                    ax.set_axis_off()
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
    return "raw_p" if panel.along(LENGTH, POSITION, "raw_p") else "p"


def draw_rings(ax: Any, view: View, panel: Panel, n: int) -> None:
    """Draw a bar for each object of the images with n objects."""
    score = ring_score(panel)
    plots.bars(ax, view, panel, {str(position): (LENGTH(n), POSITION(position), score) for position in COUNTS[:n]})
    if score == "p":
        plots.baseline(ax, 1 / n, "a random guess from 1 to the total")
    label = f"Probability of the total, {n}" + (",\nnot renormalised" if score == "raw_p" else "")
    plots.heading(ax, panel, f"images with {n} objects")
    ax.set(xlabel="Position of the object", ylabel=label, ylim=(0, 1))


EXHIBITS = [
    main_exhibit(
        "countscope-f3",
        "CountScope reads each object of an image, together with the background tokens around it. A bar is the "
        "probability of the image's total, renormalised over the numbers from 1 to that total. The bars for five "
        "objects are the last row of Figure 4's map for images." + COUNTSCOPE,
        {IMAGE_PATCHING: ring_cells},
        figure=plots.Chart(
            "Which objects of an image hold its total count?",
            plots.panel_figure(
                draw_rings,
                lambda panel: panel.along(LENGTH, POSITION(1), ring_score(panel)),
                columns=2,
                size=(3.5, 2.2),
            ),
            shows=AT_A_POSITION,
        ),
    ),
    main_exhibit(
        "countscope-f4",
        "The probability of each number when CountScope reads each item of a list of nine, or each object of an image "
        "of five together with the background tokens around it. If every item held its own position, only the diagonal "
        "would be dark. The map for images is renormalised over 1 to 5." + COUNTSCOPE,
        reading(position_cells("item")),
        figure=plots.Chart(
            "Does each item hold its own position as a count?",
            position_figure("item", stacked=False),
            shows=AT_A_POSITION,
        ),
    ),
    main_exhibit(
        "countscope-f7",
        "The probability of each number when CountScope reads each comma of a list of nine items. A comma that "
        "anticipates the next item holds its own position plus 1." + COUNTSCOPE,
        {LIST_READING: position_cells("separator")},
        figure=plots.Chart("Which count does each comma of a list hold?", position_figure("separator", stacked=True)),
    ),
]
