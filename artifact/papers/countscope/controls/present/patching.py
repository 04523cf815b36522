"""The exhibit of our controls on the paper's patching.

They ask whether the causal influence (CI) depends on the donor's count, how much it is lowered by pairs that cannot
show an effect, and whether the sweeps over layers depend on rescaling the donor's states.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from artifact.papers.countscope.params import COUNTS
from artifact.papers.countscope.present.counter import main_span
from artifact.papers.countscope.present.keys import REGION
from artifact.papers.countscope.present.scores import P_COLUMNS, mean_cells, with_ci
from artifact.papers.countscope.present.stages import patching
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, cell_table
from artifact.study.keys import LAYER, Axis

DONOR, SCALE = Axis("donor"), Axis("scale")
SCALES = {"rescaled": (plots.BLUE, "o"), "unscaled": (plots.VERMILION, "s")}
SWEEPS = {"depth": "reading", "foreground": "p", "background": "p"}  # With the score that each one plots.


def donor_cells(source: Source) -> Iterator[Cell]:
    """Yield the CI for donors of the right and of a wrong count, and the sweeps with and without rescaling."""
    if "donors" not in source:
        return
    yield from mean_cells(source, with_ci(source["donors"]), ("donor", DONOR, "ci"))
    depth = source["depth"]
    mean_number = depth[P_COLUMNS].to_numpy() @ COUNTS / depth[P_COLUMNS].sum(axis=1)
    yield from mean_cells(source, depth.assign(reading=mean_number), ("depth", SCALE, LAYER, "reading"), kind="count")
    if "windows" in source:
        yield from mean_cells(source, source["windows"], (REGION, SCALE, LAYER, "p"))


def distinct_pair_cells(source: Source) -> Iterator[Cell]:
    """Yield the CI with and without the pairs whose expected answer is the original one, where it is always 0."""
    for table in ("continued", "maximum"):
        rows = main_span(source, table)
        yield from mean_cells(source, rows, (table, "all_pairs", "ci"))
        yield from mean_cells(source, rows.query("expected != original"), (table, "distinct_pairs", "ci"))


def ci_table(view: View) -> Table:
    """List the cells that hold a CI. The figure shows the others."""

    def only_ci(panel: Panel) -> Panel:
        return replace(panel, by_key={key: cell for key, cell in panel.by_key.items() if key[-1] == "ci"})

    return cell_table(replace(view, panels=[only_ci(panel) for panel in view.panels]))


def measured_sweeps(panel: Panel) -> list[str]:
    """Return the sweeps over layers that a model has. Only vision models have those of an image's regions."""
    return [sweep for sweep, score in SWEEPS.items() if panel.along(sweep, SCALE, LAYER, score)]


def draw_rescaling(ax: Any, view: View, panel: Panel, sweep: str) -> None:
    """Draw one sweep over layers, with and without rescaling the donor's states."""
    for scale, (colour, marker) in SCALES.items():
        plots.line(ax, view, panel, (sweep, scale, LAYER, SWEEPS[sweep]), color=colour, marker=marker, label=scale)
    ax.set_title(f"{panel.name}, {sweep}")
    if sweep == "depth":
        ax.set(xlabel="Last patched layer", ylabel="Mean number read in the ninth item", ylim=(1, 9))
    else:
        ax.set(xlabel="First patched layer of the window", ylabel="P(right count)", ylim=(0, 1))


EXHIBITS = [
    Exhibit(
        "control-patching",
        "CI with a donor of the right and of a wrong count, and without the pairs whose two answers coincide. The "
        "figure shows the layer sweeps with and without rescaling the donor. That of lists is computed in fp32.",
        {"controls": donor_cells, **patching(distinct_pair_cells)},
        table=ci_table,
        figure=plots.panel_figure(draw_rescaling, measured_sweeps, columns=2),
    ),
]
