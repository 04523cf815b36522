"""The figures of a comparison: curves on relative depth, and key measures against size or training step."""

import io
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from artifact.catalog.papers import PAPERS
from artifact.study import plots
from artifact.study.paper import Measure
from artifact.verify.comparison import ComparedRun, Comparison

MOST_NAMED = 14  # Runs in a legend.
FIXED_SCALES = {"probability": (0, 1), "depth": (0, 100)}  # The least that an axis shows, so that noise looks flat.


def figures(comparison: Comparison) -> dict[str, bytes]:
    """Return PNG files by name. A figure with nothing to show is left out."""
    import matplotlib.style

    runs = comparison.runs
    stepped = [run for run in runs if run.spec.step is not None]
    with matplotlib.style.context(["default", plots.RC]):
        drawn = {"depth": _curves(runs)}
        if len({round(run.millions) for run in runs}) > 1:
            drawn["size"] = _against(runs, lambda run: run.millions, "Million parameters", log=True)
        if len({run.spec.step for run in stepped}) > 1:
            drawn["step"] = _against(stepped, lambda run: run.spec.step or 0, "Training step", log=False)
        return {name: _png(figure, runs) for name, figure in drawn.items() if figure}


def _looks(runs: Sequence[ComparedRun]) -> dict[ComparedRun, dict[str, Any]]:
    colours, markers = cycle(plots.COLOURS), cycle(plots.MARKERS + "P")
    return {run: {"color": next(colours), "marker": next(markers), "label": run.label} for run in runs}


def _curves(runs: Sequence[ComparedRun]) -> Any:
    def points(run: ComparedRun, curve: Measure) -> tuple[list[int], list[float]]:
        return plots.curve(
            {name: cell.value for (exhibit, name), cell in run.cells.items() if exhibit == curve.exhibit}, curve.cell
        )

    curves = [each for paper in PAPERS.values() for each in paper.curves]
    shown = [curve for curve in curves if any(np.isfinite(points(run, curve)[1]).any() for run in runs)]
    figure, axes = plots.grid(len(shown)) if shown else (None, [])
    for ax, curve in zip(axes, shown, strict=True):
        for run, look in _looks(runs).items():
            layers, values = points(run, curve)
            if layers:
                ax.plot(100 * np.divide(layers, run.spec.layers), values, **look, ms=2, lw=1)
                _scale(ax, run.cells[curve.exhibit, curve.cell.replace("#", str(layers[0]))].kind)
        ax.set(title=curve.title, xlabel="Depth (%)", xlim=(-2, 102))
    return figure


def _against(runs: Sequence[ComparedRun], place: Callable[[ComparedRun], float], name: str, *, log: bool) -> Any:
    def cell(run: ComparedRun, measure: Measure) -> Any:
        found = run.cells.get((measure.exhibit, measure.cell))
        return found if found and isinstance(found.value, int | float) else None

    shown = [each for paper in PAPERS.values() for each in paper.key_measures if any(cell(run, each) for run in runs)]
    figure, axes = plots.grid(len(shown), size=(3.0, 2.2)) if shown else (None, [])
    for ax, measure in zip(axes, shown, strict=True):
        for run, look in _looks(runs).items():
            if found := cell(run, measure):
                ax.plot([place(run)], [found.value], **look, ls="", ms=5)
                if found.low is not None:
                    ax.plot([place(run)] * 2, [found.low, found.high], color=look["color"], lw=0.8)
                _scale(ax, found.kind)
        ax.set(title=measure.title, xlabel=name)
        if log:
            sizes = sorted({round(place(run)) for run in runs})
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
    figure.savefig(out := io.BytesIO(), format="png", metadata={"Software": None})
    return out.getvalue()
