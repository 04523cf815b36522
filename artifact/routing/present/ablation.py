"""Exhibits of ablating the writer."""

from collections.abc import Iterator
from typing import Any

from artifact.exhibits.cells import Cell, cell, or_none
from artifact.exhibits.exhibit import Exhibit, Panel, Source, Table, View, per_seed
from artifact.readings import Reading, derive
from artifact.routing.present.lens import MECHANISM, Lens
from artifact.routing.present.writer import layer_name


def by_length(source: Source) -> dict[int, dict[str, Any]]:
    return {n: {row.ablation: row for row in rows.itertuples()} for n, rows in source["ablation"].groupby("n")}


def top(row: Any) -> Reading:
    return Reading.from_columns(row.value, row.ties)


def fixed(ablated: Reading, n: int) -> Reading:
    return derive(lambda digit: None if digit is None else "yes" if digit == n else "no", ablated)


@per_seed("setup")
def zero_cells(source: Source) -> Iterator[Cell]:
    yield cell("layer", "exact", Lens(source).setup["writer"])
    for n, rows in by_length(source).items():
        yield cell(f"n{n}.normal", "digit", top(rows["normal"]))
        yield cell(f"n{n}.ablated", "digit", top(rows["zero"]))
        yield cell(f"n{n}.fixed", "exact", fixed(top(rows["zero"]), n))


@per_seed("setup")
def shift_cells(source: Source) -> Iterator[Cell]:
    yield cell("layer", "exact", Lens(source).setup["writer"])
    for n, rows in by_length(source).items():
        for ablation in ("zero", "mean"):
            yield cell(f"n{n}.{ablation}.top", "digit", top(rows[ablation]))
            yield cell(f"n{n}.{ablation}.delta", "logit", or_none(rows["normal"].margin - rows[ablation].margin))


def by_n(view: View, columns: dict[str, str]) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for n in panel.parts(0, "n"):
            entries = (panel.text(f"{n}.{part}", ".2f" if "delta" in part else "") for part in columns.values())
            yield [layer_name(panel["layer"]), n[1:], *entries]

    return view.table(["Layer", "n", *columns], rows)


EXHIBITS = [
    Exhibit(
        "routing-t6",
        "The top digit with the writer's MLP intact and zeroed. Fixed means that it becomes the right count.",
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
