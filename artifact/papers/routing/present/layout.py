"""Tables and figures that show the same thing for each model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from artifact.study import plots
from artifact.study.exhibit import Panel, Table, View
from artifact.study.keys import LAYER, LENGTH, Key


def panel_table(*header: str) -> Callable[[Callable[[Panel], Iterable[Sequence[Any]]]], Callable[[View], Table]]:
    """Turn a function that yields one model's rows into one that returns the table of all models, with this header."""
    return lambda rows: lambda view: view.table(header, rows)


def panel_figure(draw: Callable[[Any, View, Panel], None], **layout: Any) -> Callable[[View], Any]:
    """Turn a function that draws one model's plot into one that returns a figure with a plot for each model."""
    return lambda view: plots.each_panel(view, lambda ax, panel: draw(ax, view, panel), **layout)


def layer_name(layer: int | None) -> str:
    """Return a layer as tables show it, such as `L14`, or `none`."""
    return "none" if layer is None else LAYER(layer)


def length_table(columns: dict[str, Key]) -> Callable[[View], Table]:
    """Lay out a table with a row for each list length. `columns` maps each heading to the rest of its cells' keys."""

    @panel_table("Layer", "n", *columns)
    def table(panel: Panel) -> Iterator[list[str]]:
        for n in panel.along(LENGTH, *next(iter(columns.values()))):
            texts = (panel.text((LENGTH(n), *key), ".2f" if "delta" in key else "") for key in columns.values())
            yield [layer_name(panel["layer"]), str(n), *texts]

    return table
