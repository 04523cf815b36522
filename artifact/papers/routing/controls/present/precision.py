"""Whether the paper's "critical finding" survives a change of precision.

Section 5.2 finds that the count probe has a lower error on repeated words than on unique words, in the middle layers.
Both errors are a fraction of an item, and the paper computes them in bf16, whose rounding can add as much again.
`control-precision` shows the same comparison in bf16 and in fp32. It needs no measurement of its own.
"""

from itertools import product
from statistics import mean
from typing import Any

from artifact.base.schema import DTYPES
from artifact.papers.routing.params import full_seeds
from artifact.papers.routing.present.lens import MECHANISM
from artifact.papers.routing.present.probe import CONDITIONS, error_cells
from artifact.study import plots
from artifact.study.exhibit import Exhibit, Panel, Table, View, per_seed
from artifact.study.keys import LAYER

COLOURS = {"repeated": plots.BLUE, "unique": plots.ORANGE}
LISTS = {"repeated": "repeated word", "unique": "different words"}
LINES = {"bf16": {"ls": "--", "marker": "s", "mfc": "white"}, "fp32": {"ls": "-", "marker": "o"}}
HEADER = ("Model", "Precision", "Layers", "Repeated", "Unique", "Smallest gap", "Lower in", "Lower in every layer?")


def by_model(view: View) -> list[dict[str, Panel]]:
    """Return each model's panels by their precision, with bf16 first."""
    panels = {(panel.model, panel.dtype): panel for panel in (*view.panels, *view.from_reference)}
    models = dict.fromkeys(model for model, _ in panels)
    return [{dtype: panels[model, dtype] for dtype in DTYPES if (model, dtype) in panels} for model in models]


def errors(panel: Panel, condition: str) -> dict[int, float]:
    """Return the probe's mean absolute error in each middle layer, on `repeated` or on `unique` words."""
    return dict(zip(*plots.measured(panel, ("probe", condition, LAYER, "mae")), strict=True))


def gaps(panel: Panel) -> list[float]:
    """Return by how much the error is lower on repeated words than on unique words, in each middle layer."""
    unique = errors(panel, "unique")
    return [unique[layer] - error for layer, error in errors(panel, "repeated").items()]


def outcome(panels: dict[str, Panel]) -> str:
    """Say in which precisions one model's error is lower on repeated words in every middle layer."""
    lower = [dtype for dtype, panel in panels.items() if min(gaps(panel)) > 0]
    if missing := [dtype for dtype in DTYPES if dtype not in panels]:
        return f"{'yes' if lower else 'no'} in {next(iter(panels))}; {missing[0]} was not run"
    if len(lower) == 1:
        return f"only in {lower[0]}"
    return "in both precisions" if lower else "in neither precision"


def precision_table(view: View) -> Table:
    """Lay out a row for each model and precision. A model's first row has the outcome."""
    rows = []
    for panels in by_model(view):
        for index, (dtype, panel) in enumerate(panels.items()):
            layers, differences = [*errors(panel, "repeated")], gaps(panel)
            means = (f"{mean(errors(panel, condition).values()):.2f}" for condition in CONDITIONS)
            lower = f"{sum(gap > 0 for gap in differences)} of {len(layers)} layers"
            precision = f"{dtype} (our reference run)" if panel in view.from_reference else dtype
            row = [panel.name, precision, f"{layers[0]} to {layers[-1]}", *means, f"{min(differences):+z.2f}", lower]
            rows.append([*row, "" if index else outcome(panels)])
    return Table(HEADER, rows)


def precision_figure(view: View) -> Any:
    """Draw each model's errors by layer, with a colour for each kind of list and a line style for each precision."""
    models = by_model(view)
    figure, axes = plots.grid(len(models))
    for ax, panels in zip(axes, models, strict=True):
        for (dtype, panel), condition in product(panels.items(), CONDITIONS):
            error, label = errors(panel, condition), f"{LISTS[condition]}, {dtype}"
            ax.plot([*error], [*error.values()], color=COLOURS[condition], label=label, **LINES[dtype])
        plots.heading(ax, next(iter(panels.values())), outcome(panels))
        ax.set(xlabel="Layer", ylabel="Probe's mean absolute error (items)", ylim=(0, None))
        ax.locator_params(axis="x", integer=True)
    return figure


EXHIBITS = [
    Exhibit(
        "control-precision",
        "The paper's “critical finding” is that, in the middle layers, a linear probe reads the count with a lower "
        "mean absolute error from a list of one repeated word than from a list of different (unique) words. It "
        "reports this for Llama-3.2-1B in bf16, whose rounding adds to the error, so we compare bf16 with fp32. In "
        "the table, a gap is one layer's error on different words minus its error on the repeated word.",
        {MECHANISM: per_seed("setup", error_cells)},
        table=precision_table,
        figure=plots.Chart(
            "Is the probe's error lower on a repeated word than on different words, in every middle layer?",
            precision_figure,
        ),
        seeds=full_seeds,
        both_precisions=True,
        featured=True,
    )
]
