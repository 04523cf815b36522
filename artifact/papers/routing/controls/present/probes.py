"""Controls on what the probe reads."""

from collections.abc import Iterator
from typing import Any

from artifact.base.near_ties import Reading
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View

CONTROLS = "controls"
IN_FP32 = " The states are computed in fp32, whatever the precision of the weights."
WEIGHTS = {"trained": (plots.BLUE, "o"), "untrained": (plots.VERMILION, "s")}


def untrained_cells(source: Source) -> Iterator[Cell]:
    for row in source["untrained"].itertuples() if "untrained" in source else ():
        yield cell(f"{row.weights}.L{row.layer}.r2", "r2", Reading(row.r2).from_rows(row.row))


def untrained_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        for weights, (colour, marker) in WEIGHTS.items():
            plots.line(ax, view, panel, f"{weights}.L#.r2", color=colour, marker=marker, label=f"{weights} weights")
        lowest = min(min(plots.measured(panel, f"{weights}.L#.r2")[1][1:]) for weights in WEIGHTS)
        ax.set(xlabel="Layer; the embedding is off the scale", ylabel="Probe R²", ylim=(min(lowest, 0.9) - 0.02, 1.01))

    return plots.each_panel(view, draw)


def length_cells(source: Source) -> Iterator[Cell]:
    if "fixed_probe" in source:
        yield from (
            cell(f"own_probe.L{row.layer}.r2", "r2", Reading(row.r2).from_rows(row.row))
            for row in source["fixed_probe"].itertuples()
        )
        middle = source["fixed_readings"].query("layer == @source.layers // 2")
        for count, rows in middle.groupby("count"):
            yield cell(f"paper_probe.n{count}.reading", "count", rows["reading"].mean(), rows)


def length_figure(view: View) -> Any:
    figure, axes = plots.grid(2 * len(view.panels), columns=2)
    for left, right, panel in zip(axes[::2], axes[1::2], view.panels, strict=True):
        plots.line(left, view, panel, "own_probe.L#.r2", color=plots.BLUE)
        left.set(title=f"{panel.name}: a probe fitted to these lists", xlabel="Layer", ylabel="Probe R²")
        counts, _ = plots.measured(panel, "paper_probe.n#.reading")
        right.plot(counts, counts, "--", color=plots.GREY, lw=0.8, label="right count")
        right.axhline(view.params.controls.list_length, ls=":", color=plots.GREY, lw=0.8, label="length of the list")
        plots.line(right, view, panel, "paper_probe.n#.reading", color=plots.VERMILION)
        right.set(title=f"The paper's probe, at L{panel.layers // 2}", xlabel="Count", ylabel="Reading")
    return figure


EXHIBITS = [
    Exhibit(
        "control-untrained",
        "The paper's probe on the same architecture with random weights. If it scores as well, a high R² says little."
        + IN_FP32,
        {CONTROLS: untrained_cells},
        figure=untrained_figure,
    ),
    Exhibit(
        "control-length",
        "Lists of one length in which the count varies. A probe that reads the prompt's length stays flat." + IN_FP32,
        {CONTROLS: length_cells},
        figure=length_figure,
    ),
]
