"""The drawing helpers that all figures share.

A figure is a `Chart`, whose title asks a question. The heading of each plot names a model and gives the answer for that
model. Answers are always computed from the cells, because the same code draws the runs of any model.

Published values of the same model are drawn over ours as open rings. Those of another model get a plot of their own,
under a grey heading, so that they are not mistaken for ours.

Figures use Okabe and Ito's colour-blind-safe palette. Their files embed the fonts and hold no date, so that the same
cells always give the same bytes.
"""

import io
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from artifact.study.cells import Cell
from artifact.study.exhibit import Panel, View
from artifact.study.keys import Key, Pattern, as_key, dotted, select

BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY = COLOURS = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#666666",
)  # fmt: skip
MARKERS = "os^Dv<>"
SEQUENTIAL = "viridis"
WHITE_TO_BLUE = "Blues"  # For probabilities, most of which are near zero.
DIVERGING = "RdBu_r"  # For signed values, with limits that are symmetric about zero.
PALE = "#E8E8E8"
PUBLISHED = "published"  # The label of the paper's values for the very model that was measured.
LUMINANCE = (0.3, 0.59, 0.11)  # The weights of red, green and blue in perceived brightness.
RC = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # Otherwise matplotlib searches for a place for each title, which is slow.
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "savefig.dpi": 200,
}


@dataclass(frozen=True)
class Chart:
    """An exhibit's `figure` function, with a title and with the cells that it shows.

    `draw` is given only those cells, and the figure's footer describes only those. The two therefore agree even if the
    exhibit has further cells, which were measured on other prompts.
    """

    title: str
    draw: Callable[[View], Any]
    shows: str = ".*"  # A regular expression for the names of the cells.

    def narrow(self, view: View) -> View:
        """Return the view with only the cells and the published values that this chart shows."""

        def shown(values: Mapping[Key, Any]) -> dict[Key, Any]:
            return {key: value for key, value in values.items() if re.fullmatch(self.shows, dotted(key))}

        panels = [replace(panel, by_key=shown(panel.by_key), published=shown(panel.published)) for panel in view.panels]
        return replace(view, panels=panels)

    def __call__(self, view: View) -> Any:
        """Draw the figure. The title stands above its top edge, which leaves the top margin to the legend."""
        figure = self.draw(self.narrow(view))
        title = wrapped(self.title, int(figure.get_figwidth() * 12))
        figure.text(0.5, 1 + 0.04 / figure.get_figheight(), title, ha="center", va="bottom", size=11)
        return figure


class PublishedPanel(Panel):
    """The paper's values in the form of a panel, so that the code which draws ours can draw them too."""


def published_panel(panel: Panel) -> PublishedPanel:
    """Return the published values that belong beside a panel."""
    name = f"Published ({panel.name})" if panel.expected_from == PUBLISHED else sentence(panel.expected_from)
    cells = {key: Cell(key, value, "") for key, value in panel.published.items()}
    layers = panel.expected_layers
    return PublishedPanel(panel.model, name, panel.dtype, layers, cells, [], {}, layers, panel.expected_from, {})


def with_other_models(view: View) -> list[Panel]:
    """Return our panels, followed by one for each other model whose published values belong beside them."""
    ours = [panel if panel.expected_from == PUBLISHED else replace(panel, published={}) for panel in view.panels]
    others = {panel.expected_from: panel for panel in view.panels if panel.expected_from != PUBLISHED}
    return [*ours, *(published_panel(panel) for panel in others.values() if panel.published)]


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
        shown = [(panel, value) for panel in with_other_models(view) for value in (split(panel) if split else [None])]
        figure, axes = grid(len(shown), **layout)
        for ax, (panel, value) in zip(axes, shown, strict=True):
            heading(ax, panel)
            draw(ax, view, panel, *([value] if split else []))
        return figure

    return draw_all


def heading(ax: Any, panel: Panel, *lines: str) -> None:
    """Title a plot with its model's name and these lines, each wrapped to the width of the plot."""
    width = int(15 * (ax.figure.get_figwidth() / ax.get_gridspec().ncols - 0.55))
    name = wrapped(panel.name, int(0.9 * width))  # Names have more capitals, which are wider.
    ax.set_title("\n".join([name, *(wrapped(sentence(line), width) for line in lines if line)]))
    if isinstance(panel, PublishedPanel):
        ax.title.set_bbox({"facecolor": PALE, "linewidth": 0, "pad": 2})
        ax.set_facecolor("#F4F4F4")


def wrapped(text: str, width: int) -> str:
    """Break text into the fewest lines of at most this width, and make their lengths as even as possible."""
    lines = len(textwrap.wrap(text, width))
    longest_word = min(width, max(map(len, text.split()), default=1))
    narrowest = next(size for size in range(longest_word, width + 1) if len(textwrap.wrap(text, size)) <= lines)
    return textwrap.fill(text, narrowest)


def sentence(text: str) -> str:
    """Return the text with a capital first letter."""
    return text[:1].upper() + text[1:]


def finite(values: Iterable[Any]) -> list[float]:
    """Return the numbers among these values, without NaN, None and labels."""
    return [value for value in values if isinstance(value, int | float) and math.isfinite(value)]


def span(values: Iterable[Any], form: str = ".2f") -> str:
    """Return the range of some values for a heading, as in `0.97 to 0.99`."""
    numbers = finite(values)
    ends = (format(end(numbers), f"z{form}").replace("-", "−") for end in (min, max))
    return " to ".join(dict.fromkeys(ends)) if numbers else "undefined"


def curve(values: Mapping[Any, Any], pattern: Pattern) -> tuple[list[int], list[float]]:
    """Return the x and y of the values whose keys fit a pattern such as `(LAYER, "r2")`. A label or None is NaN."""
    points = {x: values[key] for x, key in select(values, pattern).items()}
    return list(points), [y if isinstance(y, int | float) else math.nan for y in points.values()]


def measured(panel: Panel, pattern: Pattern) -> tuple[list[int], list[float]]:
    """Return the curve of a panel's own cells."""
    return curve(panel.measured, pattern)


def expected(panel: Panel, pattern: Pattern) -> tuple[list[int], list[float]]:
    """Return the paper's curve."""
    return curve(panel.published, pattern)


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


def baseline(ax: Any, y: float, label: str) -> None:
    """Draw a dotted line at a value with which the others are to be compared, such as chance."""
    ax.axhline(y, color="black", ls=":", lw=0.9, label=label)


def explain_colour(ax: Any, colour: str, label: str) -> None:
    """Add a colour to the figure's legend."""
    ax.fill_between([], [], color=colour, lw=0, label=label)


def bars(
    ax: Any, view: View, panel: Panel, keys: Mapping[str, Key], colours: Any = BLUE, at: Sequence[float] = ()
) -> None:
    """Draw a bar for each cell, with its interval and the paper's value. `keys` has the cells by their labels.

    The bars stand at 0, 1, 2 and so on, or else `at` the given places. A cell with no value is marked as such.
    """
    cells = [panel.by_key.get(as_key(key)) or Cell(key, None, "") for key in keys.values()]
    places = at or range(len(cells))
    ax.bar(places, [cell.value if finite([cell.value]) else math.nan for cell in cells], color=colours)
    for x, cell in zip(places, cells, strict=True):
        if not finite([cell.value]):
            ax.text(x, 0.03, "no value", transform=ax.get_xaxis_transform(), rotation=90, ha="center", color=GREY)
        elif cell.low is not None:
            label = f"{view.params.statistics.confidence:.0%} bootstrap interval"
            ax.plot([x, x], [cell.low, cell.high], color="black", lw=0.8, label=label)
    rings = [panel.published.get(cell.key) for cell in cells]
    overlay(ax, view, places, [value if isinstance(value, int | float) else math.nan for value in rings])
    ax.set_xticks(places, list(keys))
    ax.set_xlim(-0.6, max(places) + 0.6)


def heat(
    ax: Any,
    values: Any,
    x: Sequence[Any],
    y: Sequence[Any],
    *,
    written: bool = True,
    missing: Any = "no value",
    **look: Any,
) -> Any:
    """Draw a heat map with the tick labels `x` and `y`, and return its image for a colour bar.

    By default the colours run from 0 to 1, the first row is at the bottom, and each value is `written` in its square.
    Squares with None or NaN are hatched, and `missing` is the legend's label for them.
    """
    from matplotlib.patches import Rectangle

    values = np.asarray(values, dtype=float)
    image = ax.imshow(values, **{"origin": "lower", "aspect": "auto", "cmap": SEQUENTIAL, "vmin": 0, "vmax": 1} | look)
    if np.isnan(values).any():  # The image is transparent there, so a hatched background shows through.
        hatched: dict[str, Any] = {"facecolor": "white", "edgecolor": "#AAAAAA", "hatch": "////", "linewidth": 0}
        ax.add_artist(Rectangle((0, 0), 1, 1, transform=ax.transAxes, zorder=-1, label=missing, **hatched))
    for axis, labels in ((ax.xaxis, x), (ax.yaxis, y)):
        step = math.ceil(len(labels) / 15)
        axis.set_ticks(range(0, len(labels), step), [str(label) for label in labels][::step])
    for (row, column), value in np.ndenumerate(values if written else np.empty((0, 0))):
        if not np.isnan(value):
            text = f"{value:.2f}".replace("0.", ".").replace("1.00", "1.0").replace("-", "−")
            write(ax, column, row, text if abs(value) >= 0.005 else "0", image.to_rgba(value))
    return image


def write(ax: Any, x: float, y: float, text: str, background: Any = (1, 1, 1), size: float = 6.5) -> None:
    """Write in a square of a map, in black or in white, whichever can be read on its RGB background."""
    colour = "black" if np.dot(background[:3], LUMINANCE) > 0.55 else "white"
    ax.text(x, y, text, ha="center", va="center", size=size, color=colour, in_layout=False)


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
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    size = max(6.5, 0.8 * figure.get_figwidth())  # A page scales a wide figure down, so its notes need larger type.
    figure.supxlabel(wrapped(" ".join(notes), int(figure.get_figwidth() * 117 / size)), size=size, color=GREY)
    # The layout is slow to compute, so both files share it. A long model name widens the figure, and is not cut.
    figure.set_dpi(RC["savefig.dpi"])
    FigureCanvasAgg(figure)
    figure.get_layout_engine().execute(figure)
    for legend in figure.legends:  # A legend would otherwise move to the edge of the file, which is above the title.
        legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
    bounds, contents = figure.get_tightbbox().padded(0.1), {}
    for suffix, metadata in {"png": {"Software": None}, "pdf": {"CreationDate": None}}.items():
        figure.set_layout_engine(None)
        figure.savefig(out := io.BytesIO(), format=suffix, metadata=metadata, bbox_inches=bounds)
        contents[suffix] = out.getvalue()
    return contents
