"""The drawing helpers that all figures share.

Figures use Okabe and Ito's colour-blind-safe palette, and show published values as open rings. Their files embed the
fonts and hold no date, so that the same cells always give the same bytes.
"""

import io
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from artifact.study.exhibit import Panel, View
from artifact.study.keys import LAYER, Key, Pattern, as_key, select

BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY = COLOURS = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#666666",
)  # fmt: skip
MARKERS = "os^Dv<>"
SEQUENTIAL = "viridis"
COLD_TO_HOT = "coolwarm"  # The colours of the published heat maps.
LUMINANCE = (0.3, 0.59, 0.11)  # The weights of red, green and blue in perceived brightness.
RC = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "savefig.dpi": 200,
    "savefig.bbox": "tight",  # A long model name widens the figure, and is not cut.
}


def style() -> Any:
    """Return a context in which figures are drawn in our style, whatever the user's matplotlib settings are."""
    import matplotlib.style

    return matplotlib.style.context(["default", RC])


def grid(count: int, columns: int = 3, size: tuple[float, float] = (3.3, 2.5)) -> tuple[Any, list[Any]]:
    """Return a figure and its `count` axes, each of about this size in inches."""
    from matplotlib.figure import Figure

    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(size[0] * columns, 4.6), size[1] * rows + 0.6), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def panel_figure(
    draw: Callable[..., None], split: Callable[[Panel], Iterable[Any]] | None = None, **layout: Any
) -> Callable[[View], Any]:
    """Turn `draw(ax, view, panel)` into an exhibit's `figure` function, with a plot titled for each model.

    With `split`, a model gets a plot for each value in `split(panel)`, such as each list length, and `draw` is given
    that value as a fourth argument. `layout` is passed to `grid`.
    """

    def draw_all(view: View) -> Any:
        shown = [(panel, value) for panel in view.panels for value in (split(panel) if split else [None])]
        figure, axes = grid(len(shown), **layout)
        for ax, (panel, value) in zip(axes, shown, strict=True):
            ax.set_title(panel.name)
            draw(ax, view, panel, *([value] if split else []))
        return figure

    return draw_all


def curve(values: Mapping[Any, Any], pattern: Pattern) -> tuple[list[int], list[float]]:
    """Return the x and y of the values whose keys fit a pattern such as `(LAYER, "r2")`. A label or None is NaN."""
    points = {x: values[key] for x, key in select(values, pattern).items()}
    return list(points), [y if isinstance(y, int | float) else math.nan for y in points.values()]


def measured(panel: Panel, pattern: Pattern) -> tuple[list[int], list[float]]:
    """Return the curve of a panel's own cells."""
    return curve(panel.measured, pattern)


def expected(panel: Panel, pattern: Pattern) -> tuple[list[float], list[float]]:
    """Return the paper's curve. Another model's layers are placed at the same relative depths of this one."""
    x, y = curve(panel.published, pattern)
    return [layer * panel.layers / panel.expected_layers for layer in x] if LAYER in pattern else [*x], y


def ours_and_published(panel: Panel, title: str, width: int) -> list[tuple[str, Mapping[Key, Any]]]:
    """Return the titles and values of two plots: the panel's own, and the paper's, whose title wraps at `width`."""
    return [(title, panel.measured), (textwrap.fill(panel.expected_from, width), panel.published)]


def overlay(ax: Any, view: View, x: Sequence[float], y: Sequence[float]) -> None:
    """Draw the paper's values as open rings."""
    if np.isfinite(np.asarray(y, dtype=float)).any():
        ax.plot(x, y, "o", mfc="none", mec="black", mew=0.5, ms=5, label=view.expected_from, zorder=5)


def line(ax: Any, view: View, panel: Panel, pattern: Pattern, scale: float = 1, **look: Any) -> None:
    """Draw a panel's curve, with the paper's values as rings. The x values are multiplied by `scale`."""
    x, y = measured(panel, pattern)
    ax.plot(np.multiply(x, scale), y, **{"marker": "o", **look})
    at, values = expected(panel, pattern)
    overlay(ax, view, list(np.multiply(at, scale)), values)
    ax.locator_params(axis="x", integer=True)


def bars(ax: Any, view: View, panel: Panel, keys: Mapping[str, Key], colours: Any = BLUE) -> None:
    """Draw a bar for each cell, with its interval and the paper's value. `keys` has the cells by their labels."""
    cells = [panel.by_key[as_key(key)] for key in keys.values()]
    ax.bar(range(len(cells)), [math.nan if cell.value is None else cell.value for cell in cells], color=colours)
    for x, cell in enumerate(cells):
        if cell.low is not None:
            ax.plot([x, x], [cell.low, cell.high], color="black", lw=0.8, label="bootstrap interval")
    rings = [panel.published.get(cell.key) for cell in cells]
    overlay(ax, view, range(len(cells)), [value if isinstance(value, int | float) else math.nan for value in rings])
    ax.set_xticks(range(len(cells)), list(keys))
    ax.set_xlim(-0.6, len(cells) - 0.4)


def heat(ax: Any, values: Any, x: Sequence[Any], y: Sequence[Any], *, written: bool = True, **look: Any) -> Any:
    """Draw a heat map with the tick labels `x` and `y`, and return its image for a colour bar.

    By default the colours run from 0 to 1, the first row is at the bottom, and each value is `written` in its square.
    """
    values = np.asarray(values, dtype=float)
    image = ax.imshow(values, **{"origin": "lower", "aspect": "auto", "cmap": SEQUENTIAL, "vmin": 0, "vmax": 1} | look)
    for axis, labels in ((ax.xaxis, x), (ax.yaxis, y)):
        step = math.ceil(len(labels) / 15)
        axis.set_ticks(range(0, len(labels), step), [str(label) for label in labels][::step])
    for (row, column), value in np.ndenumerate(values if written else np.empty((0, 0))):
        if abs(value) >= 0.005:
            colour = "black" if np.dot(image.to_rgba(value)[:3], LUMINANCE) > 0.55 else "white"
            text = f"{value:.2f}".replace("0.", ".").replace("1.00", "1.0")
            ax.text(column, row, text, ha="center", va="center", size=6.5, color=colour)
    return image


def say(ax: Any, text: str) -> None:
    """State in the plot why something is absent from it."""
    box = {"facecolor": "white", "edgecolor": GREY, "linewidth": 0.5}
    ax.text(0.5, 0.5, textwrap.fill(text, 38), transform=ax.transAxes, ha="center", va="center", bbox=box, zorder=9)


def files(draw: Callable[[View], Any], view: View, notes: Sequence[str]) -> dict[str, bytes]:
    """Draw a figure with one legend for all its axes and the notes underneath. Return its bytes by file suffix."""
    with style():
        if view.panels:
            figure = draw(view)
        else:
            figure, (ax,) = grid(1)
            ax.set_axis_off()
            say(ax, "Nothing has been measured for this figure.")
        entries = {
            label: handle for ax in figure.axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        if view.expected_from in entries:  # The rings belong to every series, so they come last.
            entries[view.expected_from] = entries.pop(view.expected_from)
        if entries:
            columns = max(1, int(figure.get_figwidth() / (0.5 + 0.055 * max(map(len, entries)))))
            figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
        return rendered(figure, notes)


def rendered(figure: Any, notes: Sequence[str]) -> dict[str, bytes]:
    """Put the notes under a figure, and return it as PNG and PDF. Call this inside `style`."""
    size = max(6.5, 0.8 * figure.get_figwidth())  # A page scales a wide figure down, so its notes need larger type.
    figure.supxlabel(textwrap.fill(" ".join(notes), int(figure.get_figwidth() * 117 / size)), size=size, color=GREY)
    contents = {}
    for suffix, metadata in {"png": {"Software": None}, "pdf": {"CreationDate": None}}.items():
        figure.savefig(out := io.BytesIO(), format=suffix, metadata=metadata)
        contents[suffix] = out.getvalue()
        figure.set_layout_engine(None)  # The PDF keeps the PNG's layout, which is slow to compute.
    return contents
