"""Controls on patching."""

from collections.abc import Iterator
from typing import Any

from artifact.papers.countscope.present.counter import main_span
from artifact.papers.countscope.present.scores import IMAGE_PATCHING, LIST_PATCHING, P_COLUMNS, mean_cells, with_ci
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Source, Table, View, cell_table

CONTROLS = "controls"
SCALES = {"rescaled": (plots.BLUE, "o"), "unscaled": (plots.VERMILION, "s")}


def donor_cells(source: Source) -> Iterator[Cell]:
    if "donors" not in source:
        return
    yield from mean_cells(source, with_ci(source["donors"]), "donor.{donor}.ci")
    depth = source["depth"]
    reading = depth[P_COLUMNS].to_numpy() @ range(1, len(P_COLUMNS) + 1) / depth[P_COLUMNS].sum(axis=1)
    yield from mean_cells(source, depth.assign(reading=reading), "depth.{scale}.L{layer}.reading", kind="count")
    if "windows" in source:
        yield from mean_cells(source, source["windows"], "{region}.{scale}.L{layer}.p")


def distinct_pair_cells(source: Source) -> Iterator[Cell]:
    """CI is 0 by definition where the expected and the original answer coincide."""
    for table in ("continued", "maximum"):
        rows = main_span(source, table)
        yield from mean_cells(source, rows, f"{table}.all_pairs.ci")
        yield from mean_cells(source, rows.query("expected != original"), f"{table}.distinct_pairs.ci")


def ci_table(view: View) -> Table:
    table = cell_table(view)
    return Table(table.header, [row for row in table.rows if any(str(entry).endswith(".ci") for entry in row)])


def rescaling_figure(view: View) -> Any:
    labels = {"depth": ("Last patched layer", "Mean number read in the ninth item")}
    sweeps = ("depth", "foreground", "background")
    shown = [(panel, sweep) for panel in view.panels for sweep in sweeps if sweep in panel.parts(0)]
    figure, axes = plots.grid(len(shown), columns=2)
    for ax, (panel, sweep) in zip(axes, shown, strict=True):
        for scale, (colour, marker) in SCALES.items():
            pattern = f"{sweep}.{scale}.L#.{'reading' if sweep == 'depth' else 'p'}"
            plots.line(ax, view, panel, pattern, color=colour, marker=marker, label=scale)
        xlabel, ylabel = labels.get(sweep, ("First patched layer of the window", "P(right count)"))
        ax.set(
            title=f"{panel.name}, {sweep}", xlabel=xlabel, ylabel=ylabel, ylim=(1, 9) if sweep == "depth" else (0, 1)
        )
    return figure


EXHIBITS = [
    Exhibit(
        "control-patching",
        "CI with a donor of the right and of a wrong count, and without the pairs whose two answers coincide. The "
        "figure shows the layer sweeps with and without rescaling the donor. That of lists is computed in fp32.",
        {CONTROLS: donor_cells, LIST_PATCHING: distinct_pair_cells, IMAGE_PATCHING: distinct_pair_cells},
        table=ci_table,
        figure=rescaling_figure,
    ),
]
