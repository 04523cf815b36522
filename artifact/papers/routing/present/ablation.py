"""Exhibits of ablating the writer."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from artifact.base.near_ties import Reading, propagate, to_text
from artifact.papers.routing.present.lens import LOCK_IN, MECHANISM, Lens, from_lens, measured_ties
from artifact.papers.routing.present.writer import layer_name
from artifact.study.cells import Cell, cell, or_none, read_at
from artifact.study.exhibit import Exhibit, Panel, Table, View


def by_length(lens: Lens, cells_of: Callable[[int, dict[str, Any]], Iterable[Cell]]) -> Iterator[Cell]:
    """Yield the intervened layer, then the cells of each length from its row for each kind of ablation."""
    table = lens.table("ablation")

    def cells_at(layer: int | None) -> Iterator[Cell]:
        for n, rows in table[table["layer"] == to_text(layer)].groupby("n"):
            yield from cells_of(n, {row.ablation: row for row in rows.itertuples()})

    yield cell("layer", "exact", lens.intervened)
    yield from read_at(LOCK_IN, measured_ties(lens.intervened, table["layer"]), cells_at)


def fixed(ablated: Any, n: int) -> Reading:
    """Return whether the ablated output is the right count, or None if there is no such output."""
    output = Reading.of(ablated, "output_")
    if Reading.of(ablated).value is None or output.value == "absent":
        return Reading(None, rows=output.rows)
    return propagate(lambda number: "yes" if number == n else "no", output)


@from_lens
def zero_cells(lens: Lens) -> Iterator[Cell]:
    def cells_of(n: int, rows: dict[str, Any]) -> Iterator[Cell]:
        yield cell(f"n{n}.normal", "digit", Reading.of(rows["normal"]))
        yield cell(f"n{n}.ablated", "digit", Reading.of(rows["zero"]))
        yield cell(f"n{n}.fixed", "exact", fixed(rows["zero"], n))

    return by_length(lens, cells_of)


@from_lens
def shift_cells(lens: Lens) -> Iterator[Cell]:
    def cells_of(n: int, rows: dict[str, Any]) -> Iterator[Cell]:
        for ablation in ("zero", "mean"):
            delta = Reading(or_none(rows["normal"].margin - rows[ablation].margin))
            yield cell(f"n{n}.{ablation}.top", "digit", Reading.of(rows[ablation]))
            yield cell(f"n{n}.{ablation}.delta", "logit", delta.from_rows(rows["normal"].row, rows[ablation].row))

    return by_length(lens, cells_of)


def by_n(view: View, columns: dict[str, str]) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for n in panel.parts(0, "n"):
            entries = (panel.text(f"{n}.{part}", ".2f" if "delta" in part else "") for part in columns.values())
            yield [layer_name(panel["layer"]), n[1:], *entries]

    return view.table(["Layer", "n", *columns], rows)


EXHIBITS = [
    Exhibit(
        "routing-t6",
        "The top digit with the writer's MLP intact and zeroed. Fixed means that the output becomes the right count.",
        {MECHANISM: zero_cells},
        table=lambda view: by_n(view, {"Normal output": "normal", "Ablated": "ablated", "Fixed?": "fixed"}),
        paper_models=("llama-1b",),
    ),
    Exhibit(
        "routing-t7",
        "Zero and mean ablation of the writer's MLP: the top digit, and the margin's move to the right count (Δ).",
        {MECHANISM: shift_cells},
        table=lambda view: by_n(
            view, {"Zero: out": "zero.top", "Zero: Δ": "zero.delta", "Mean: out": "mean.top", "Mean: Δ": "mean.delta"}
        ),
        paper_models=("llama-3b",),
    ),
]
