"""Tables 6 and 7: what the model outputs when the writer's MLP is ablated.

The MLP's output is replaced by zeros or by its mean, at several list lengths. If that MLP writes the wrong answer, the
top digit should change and the margin should move towards the right count.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Any

from artifact.base.near_ties import Reading, propagate, to_text
from artifact.papers.routing.present.lens import LOCK_IN, MECHANISM, Lens, from_lens, measured_ties
from artifact.papers.routing.present.writer import WRITER, length_table
from artifact.study.cells import Cell, cell, or_none, read_at
from artifact.study.exhibit import Derive, Exhibit, per_seed
from artifact.study.keys import LENGTH


def by_length(cells_of: Callable[[int, dict[str, Any]], Iterable[Cell]]) -> Derive:
    """Derive the ablated layer, and then each length's cells from its rows, which are keyed by the kind of ablation."""

    @wraps(cells_of)
    def cells(lens: Lens) -> Iterator[Cell]:
        table = lens.table("ablation")

        def cells_at(layer: int | None) -> Iterator[Cell]:
            for n, rows in table[table["layer"] == to_text(layer)].groupby("n"):
                yield from cells_of(n, {row.ablation: row for row in rows.itertuples()})

        yield cell("layer", "exact", lens.intervened)
        yield from read_at(LOCK_IN, measured_ties(lens.intervened, table["layer"]), cells_at)

    return from_lens(cells)


def fixed(ablated: Any, n: int) -> Reading:
    """Return whether the output in an ablated row is the right count, or None if the row has no output."""
    output = Reading.of(ablated, "output_")
    if Reading.of(ablated).value is None or output.value == "absent":
        return Reading(None, rows=output.rows)
    return propagate(lambda number: "yes" if number == n else "no", output)


@by_length
def zero_cells(n: int, rows: dict[str, Any]) -> Iterator[Cell]:
    """Table 6: the top digit with the MLP intact and zeroed, and whether zeroing it fixes the answer."""
    yield cell((LENGTH(n), "normal"), "digit", Reading.of(rows["normal"]))
    yield cell((LENGTH(n), "ablated"), "digit", Reading.of(rows["zero"]))
    yield cell((LENGTH(n), "fixed"), "exact", fixed(rows["zero"], n))


@by_length
def shift_cells(n: int, rows: dict[str, Any]) -> Iterator[Cell]:
    """Table 7: the top digit under zero and mean ablation, and how far the margin moves towards the right count."""
    for ablation in ("zero", "mean"):
        delta = Reading(or_none(rows["normal"].margin - rows[ablation].margin))
        yield cell((LENGTH(n), ablation, "top"), "digit", Reading.of(rows[ablation]))
        yield cell((LENGTH(n), ablation, "delta"), "logit", delta.from_rows(rows["normal"].row, rows[ablation].row))


EXHIBITS = [
    Exhibit(
        "routing-t6",
        "The most likely number at each list length n, with the writer's MLP intact and with its output set to zero. "
        "Fixed means that the model then answers with the right count." + WRITER,
        {MECHANISM: per_seed("setup", zero_cells)},
        table=length_table({"Normal output": ("normal",), "Ablated": ("ablated",), "Fixed?": ("fixed",)}),
        paper_models=("llama-1b",),
    ),
    Exhibit(
        "routing-t7",
        "The most likely number (out) at each list length n, when the output of the writer's MLP is replaced by zeros "
        "or by its mean. Δ is how many logits the right count gains on the wrong answer." + WRITER,
        {MECHANISM: per_seed("setup", shift_cells)},
        table=length_table(
            {"Zero: out": ("zero", "top"), "Zero: Δ": ("zero", "delta")}
            | {"Mean: out": ("mean", "top"), "Mean: Δ": ("mean", "delta")}
        ),
        paper_models=("llama-3b",),
    ),
]
