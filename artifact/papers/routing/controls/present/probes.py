"""Two controls on what the paper's count probe reads.

In the paper's lists the count equals the number of items, so a probe could score well by reading the prompt's length.
One control fits the same probe to a model with random weights. The other varies the count in lists of one length.
"""

from collections.abc import Iterator
from typing import Any

from artifact.papers.routing.present.probe import AFTER_EMBEDDING, NO_EMBEDDING
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View
from artifact.study.experiment import CONTROLS
from artifact.study.keys import LAYER, LENGTH

IN_FP32 = " The hidden states are computed in fp32, whatever the precision of the weights."
# The second curve has smaller markers, so that both can be seen where they coincide.
WEIGHTS: dict[str, dict[str, Any]] = {
    "trained": {"color": plots.BLUE, "marker": "o", "ms": 4.5, "label": "trained model"},
    "untrained": {"color": plots.ORANGE, "marker": "s", "ms": 2, "lw": 1, "label": "random weights (control)"},
}
CHANCE = "always guessing the mean count"
READINGS = ("paper_probe", LENGTH, "reading")


def untrained_cells(source: Source) -> Iterator[Cell]:
    """Yield the probe's R² in each layer, with trained and with random weights."""
    return (cell((row.weights, LAYER(row.layer), "r2"), "r2", row.r2, row) for row in source.rows("untrained"))


def draw_untrained(ax: Any, view: View, panel: Panel) -> None:
    """Draw both curves of R², on a scale that includes chance."""
    for weights, look in WEIGHTS.items():
        plots.line(ax, view, panel, (weights, LAYER, "r2"), **look)
    plots.baseline(ax, 0, CHANCE)
    trained, untrained = (plots.span(plots.measured(panel, (name, LAYER, "r2"))[1], ".3f") for name in WEIGHTS)
    plots.heading(ax, panel, f"random weights: R² is {untrained}", f"trained: R² is {trained}")
    ax.set(xlabel="Layer", ylabel="R² of the paper's probe", ylim=(None, 1.05))


def length_cells(source: Source) -> Iterator[Cell]:
    """On lists of one length, yield the R² of a new probe, and what the paper's probe reads in the middle layer."""
    yield from (cell(("own_probe", LAYER(row.layer), "r2"), "r2", row.r2, row) for row in source.rows("fixed_probe"))
    if "fixed_probe" in source:
        for count, rows in source["fixed_readings"].query("layer == @source.layers // 2").groupby("count"):
            yield cell(("paper_probe", LENGTH(count), "reading"), "count", rows["reading"].mean(), rows)


def draw_readings(ax: Any, view: View, panel: Panel) -> None:
    """Draw what the paper's probe reads against the true count, and note how well a refitted probe does.

    The cells hold the readings of the middle layer. If the measurement is at hand, a band shows those of every layer.
    """
    length, middle = view.params.controls.list_length, panel.layers // 2
    counts, readings = plots.measured(panel, READINGS)
    plots.line(ax, view, panel, READINGS, color=plots.VERMILION, lw=1.8, label="the paper's probe, in the middle layer")
    if CONTROLS in panel.sources:
        rows = panel.sources[CONTROLS]["fixed_readings"].query("layer > 0")
        by_layer = rows.pivot_table(index="count", columns="layer", values="reading")
        band = {"color": plots.VERMILION, "alpha": 0.18, "lw": 0, "label": "its range over all layers"}
        ax.fill_between(by_layer.index, by_layer.min(axis=1), by_layer.max(axis=1), **band)
    ax.plot(counts, counts, "--", color="black", lw=0.9, label="if it read the count")
    plots.baseline(ax, length, "if it read the length of the list")
    reads = f"in layer {middle}, the probe reads {plots.span(readings, '.1f')}"
    plots.heading(ax, panel, reads, f"the true count runs from {plots.span(counts, '.0f')}")
    refitted = plots.span([panel.measured.get(("own_probe", LAYER(middle), "r2"))])
    note = f"A probe refitted to these\nlists has R² = {refitted}"
    ax.text(0.98, 0.04, note, transform=ax.transAxes, ha="right", size=7, color=plots.GREY)
    ax.set(xlabel=f"True count of the word, in a list of {length} words", ylabel="Count that the probe reads")
    ax.locator_params(integer=True, nbins=9)


EXHIBITS = [
    Exhibit(
        "control-untrained",
        "The paper's linear probe for the count, fitted to the trained model and to the same architecture with random "
        "weights. If it scores as well with random weights, then a high R² is no evidence that the model has learned "
        "to count." + NO_EMBEDDING + IN_FP32,
        {CONTROLS: untrained_cells},
        figure=plots.Chart(
            "Does the paper's probe need a trained model?", plots.panel_figure(draw_untrained), shows=AFTER_EMBEDDING
        ),
    ),
    Exhibit(
        "control-length",
        "The paper fits its probe to lists in which the count always equals the length of the list. Here that probe "
        "is applied to lists that all have the same length, in which another word replaces some of the repeated words. "
        "A probe that read the count would follow the diagonal, and one that read the length would stay flat. The note "
        "in each plot gives the score, in the same layer, of a new probe that is fitted to these lists." + IN_FP32,
        {CONTROLS: length_cells},
        figure=plots.Chart(
            "Does the paper's probe read the count, or the length of the list?",
            plots.panel_figure(draw_readings, size=(3.5, 2.8)),
        ),
        featured=True,
    ),
]
