"""The figures of a comparison: curves by relative depth, and key measures against model size or training step."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from artifact.catalog.papers import PAPERS
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.keys import LAYER, as_key, select
from artifact.study.paper import PlottedCell
from artifact.verify.comparison import ComparedRun, Comparison

MOST_NAMED = 14  # With more runs than this, a figure has no legend.
FIXED_SCALES = {"probability": (0, 1), "depth": (0, 100)}  # An axis spans at least this, so that noise looks flat.


def figures(comparison: Comparison) -> dict[str, bytes]:
    """Return PNG files by name. A figure with nothing to show is left out."""
    runs = comparison.runs
    stepped = [run for run in runs if run.spec.step is not None]
    with plots.style():
        drawn = {"depth": _curves(runs)}
        if len({round(run.millions) for run in runs}) > 1:
            drawn["size"] = _against(runs, lambda run: run.millions, "Million parameters", log=True)
        if len({run.spec.step for run in stepped}) > 1:
            drawn["step"] = _against(stepped, lambda run: run.spec.step or 0, "Training step", log=False)
        return {name: _png(figure, runs) for name, figure in drawn.items() if figure}


def _looks(runs: Sequence[ComparedRun]) -> dict[ComparedRun, dict[str, Any]]:
    colours, markers = cycle(plots.COLOURS), cycle(plots.MARKERS + "P")
    return {run: {"color": next(colours), "marker": next(markers), "label": run.label} for run in runs}


def _cells(run: ComparedRun, measure: PlottedCell) -> dict[Any, Cell]:
    """Return a run's cells of a measure: by layer for a curve, in whose name `L#` stands for the layer, or else one."""
    pattern = tuple(LAYER if part == LAYER("#") else part for part in as_key(measure.cell))
    keys = select((key for exhibit, key in run.cells if exhibit == measure.exhibit), pattern)
    return {layer: run.cells[measure.exhibit, key] for layer, key in keys.items()}


def _numbers(run: ComparedRun, measure: PlottedCell) -> list[Cell]:
    return [cell for cell in _cells(run, measure).values() if isinstance(cell.value, int | float)]


def _curves(runs: Sequence[ComparedRun]) -> Any:
    curves = [curve for paper in PAPERS.values() for curve in paper.curves]
    shown = [curve for curve in curves if any(np.isfinite(cell.value) for run in runs for cell in _numbers(run, curve))]
    figure, axes = plots.grid(len(shown)) if shown else (None, [])
    for ax, curve in zip(axes, shown, strict=True):
        for run, look in _looks(runs).items():
            if cells := _cells(run, curve):
                values = [cell.value if isinstance(cell.value, int | float) else np.nan for cell in cells.values()]
                ax.plot(100 * np.divide([*cells], run.spec.layers), values, **look, ms=2, lw=1)
                _scale(ax, cells[min(cells)].kind)
        ax.set(title=curve.title, xlabel="Depth (%)", xlim=(-2, 102))
    return figure


def _against(runs: Sequence[ComparedRun], x_of: Callable[[ComparedRun], float], name: str, *, log: bool) -> Any:
    measures = [measure for paper in PAPERS.values() for measure in paper.key_measures]
    shown = [measure for measure in measures if any(_numbers(run, measure) for run in runs)]
    figure, axes = plots.grid(len(shown), size=(3.0, 2.2)) if shown else (None, [])
    for ax, measure in zip(axes, shown, strict=True):
        for run, look in _looks(runs).items():
            for cell in _numbers(run, measure):
                ax.plot([x_of(run)], [cell.value], **look, ls="", ms=5)
                if cell.low is not None:
                    ax.plot([x_of(run)] * 2, [cell.low, cell.high], color=look["color"], lw=0.8)
                _scale(ax, cell.kind)
        ax.set(title=measure.title, xlabel=name)
        if log:
            sizes = sorted({round(x_of(run)) for run in runs})
            ax.set(xscale="log", xlim=(sizes[0] / 1.3, sizes[-1] * 1.3))
            ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
            ax.minorticks_off()
    return figure


def _scale(ax: Any, kind: str) -> None:
    if kind in FIXED_SCALES:
        ax.update_datalim([(0, end) for end in FIXED_SCALES[kind]], updatex=False)


def _png(figure: Any, runs: Sequence[ComparedRun]) -> bytes:
    entries = {line.get_label(): line for ax in figure.axes for line in ax.lines}
    named = {run.label: entries[run.label] for run in runs if run.label in entries}
    if len(named) <= MOST_NAMED:
        columns = max(1, int(figure.get_figwidth() / (0.5 + 0.06 * max(map(len, named)))))
        figure.legend(named.values(), named, loc="outside upper center", ncols=columns)
    return plots.rendered(figure, [])["png"]
