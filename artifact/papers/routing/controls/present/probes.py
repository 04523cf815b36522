"""Two controls on what the paper's count probe reads.

In the paper's lists the count equals the number of items, so a probe could score well by reading the prompt's length.
One control fits the same probe to a model with random weights. The other varies the count in lists of one length.
"""

from collections.abc import Iterator
from typing import Any

from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View
from artifact.study.experiment import CONTROLS
from artifact.study.keys import LAYER, LENGTH

IN_FP32 = " The states are computed in fp32, whatever the precision of the weights."
WEIGHTS = {"trained": {"color": plots.BLUE, "marker": "o"}, "untrained": {"color": plots.VERMILION, "marker": "s"}}


def untrained_cells(source: Source) -> Iterator[Cell]:
    """Yield the probe's R² in each layer, with trained and with random weights."""
    return (cell((row.weights, LAYER(row.layer), "r2"), "r2", row.r2, row) for row in source.rows("untrained"))


def draw_untrained(ax: Any, view: View, panel: Panel) -> None:
    """Draw both curves of R², on a scale that leaves out the embedding."""
    for weights, look in WEIGHTS.items():
        plots.line(ax, view, panel, (weights, LAYER, "r2"), scale=1, label=f"{weights} weights", **look)
    lowest = min(min(plots.measured(panel, (weights, LAYER, "r2"))[1][1:]) for weights in WEIGHTS)
    ax.set(xlabel="Layer; the embedding is off the scale", ylabel="Probe R²", ylim=(min(lowest, 0.9) - 0.02, 1.01))


def length_cells(source: Source) -> Iterator[Cell]:
    """On lists of one length, yield the R² of a new probe, and what the paper's probe reads in the middle layer."""
    yield from (cell(("own_probe", LAYER(row.layer), "r2"), "r2", row.r2, row) for row in source.rows("fixed_probe"))
    if "fixed_probe" in source:
        for count, rows in source["fixed_readings"].query("layer == @source.layers // 2").groupby("count"):
            yield cell(("paper_probe", LENGTH(count), "reading"), "count", rows["reading"].mean(), rows)


def length_figure(view: View) -> Any:
    """Draw two plots for each model: the new probe's R² by layer, and the paper's probe's reading by count."""
    figure, axes = plots.grid(2 * len(view.panels), columns=2)
    for left, right, panel in zip(axes[::2], axes[1::2], view.panels, strict=True):
        plots.line(left, view, panel, ("own_probe", LAYER, "r2"), color=plots.BLUE)
        left.set(title=f"{panel.name}: a probe fitted to these lists", xlabel="Layer", ylabel="Probe R²")
        counts = panel.along("paper_probe", LENGTH, "reading")
        right.plot(counts, counts, "--", color=plots.GREY, lw=0.8, label="right count")
        right.axhline(view.params.controls.list_length, ls=":", color=plots.GREY, lw=0.8, label="length of the list")
        plots.line(right, view, panel, ("paper_probe", LENGTH, "reading"), color=plots.VERMILION)
        right.set(title=f"The paper's probe, at L{panel.layers // 2}", xlabel="Count", ylabel="Reading")
    return figure


EXHIBITS = [
    Exhibit(
        "control-untrained",
        "The paper's probe on the same architecture with random weights. If it scores as well, a high R² says little."
        + IN_FP32,
        {CONTROLS: untrained_cells},
        figure=plots.panel_figure(draw_untrained),
    ),
    Exhibit(
        "control-length",
        "Lists of one length in which the count varies. A probe that reads the prompt's length stays flat." + IN_FP32,
        {CONTROLS: length_cells},
        figure=length_figure,
    ),
]
