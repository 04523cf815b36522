"""The exhibit of our controls on the paper's patching.

They ask whether the causal influence (CI) depends on the donor's count, how much it is lowered by pairs that cannot
show an effect, and whether the sweeps over layers depend on rescaling the donor's states.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from artifact.papers.countscope.params import COUNTS
from artifact.papers.countscope.present.captions import CI, COUNTSCOPE
from artifact.papers.countscope.present.counter import main_span
from artifact.papers.countscope.present.keys import REGION
from artifact.papers.countscope.present.localise import mark_blind_guess
from artifact.papers.countscope.present.scores import P_COLUMNS, mean_cells, with_ci
from artifact.papers.countscope.present.stages import patching
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, cell_table
from artifact.study.keys import LAYER, Axis

DONOR, SCALE = Axis("donor"), Axis("scale")
# The second curve has smaller markers, so that both can be seen where they coincide.
SCALES: dict[str, dict[str, Any]] = {
    "rescaled": {"color": plots.BLUE, "marker": "o", "ms": 4.5, "label": "patched states rescaled"},
    "unscaled": {"color": plots.ORANGE, "marker": "s", "ms": 2, "lw": 1, "label": "not rescaled (control)"},
}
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
    for scale, look in SCALES.items():
        plots.line(ax, view, panel, (sweep, scale, LAYER, SWEEPS[sweep]), **look)
    rescaled, unscaled = (plots.measured(panel, (sweep, scale, LAYER, SWEEPS[sweep]))[1] for scale in SCALES)
    gaps = plots.finite(abs(first - second) for first, second in zip(rescaled, unscaled, strict=True))
    read = "the ninth item (Figure 6)" if sweep == "depth" else f"the image's {sweep} (Figure 9)"
    difference = f"greatest difference: {plots.span([max(gaps, default=None)], '.3f')}"
    must_agree = sweep != "depth" and view.params.countscope.method.window_offline
    plots.heading(ax, panel, f"reading {read}", "offline patch: the curves must agree" if must_agree else difference)
    if sweep == "depth":
        ax.axhline(COUNTS[-1], color=plots.GREY, ls="--", lw=0.8, label="true count")
        ax.set(xlabel="Patched up to layer", ylabel="Mean number that is read", ylim=(0.7, COUNTS[-1] + 0.3))
    else:
        mark_blind_guess(ax)
        ax.set(xlabel="First layer of the patched window", ylabel="Probability of the right count", ylim=(0, 1))


EXHIBITS = [
    Exhibit(
        "control-patching",
        "Three controls on the paper's patching. The table repeats continued counting with a source prompt (the donor) "
        "of the wrong count, which should lower the CI. It also leaves out the pairs of prompts whose expected answer "
        "equals the original one, where the CI is always 0. The figure repeats two of CountScope's sweeps over layers "
        "with and without rescaling the patched states. The sweep for lists is computed in fp32. By default, Figure "
        "9's patches are offline, so a patched state reaches the answer only through a layer's norm, which removes its "
        "scale. Those two curves then agree by construction, and are no evidence." + CI + COUNTSCOPE,
        {"controls": donor_cells, **patching(distinct_pair_cells)},
        table=ci_table,
        figure=plots.Chart(
            "Does rescaling the patched states change what CountScope reads?",
            plots.panel_figure(draw_rescaling, measured_sweeps, columns=2, size=(3.5, 2.6)),
            shows=r".*\.(reading|p)",
        ),
    ),
]
