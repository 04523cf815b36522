"""Exhibits of the paper's two tests for an internal counter: continued counting and the maximum count.

Both patch the last k items of a source list into a target list. If they replace the target's first k items, the model
should count on from the source's count. If they replace its last k, it should answer with the greatest count that the
list then holds. The score is the causal influence (CI) of the patch towards that expected answer.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd

from artifact.papers.countscope import pairs
from artifact.papers.countscope.params import COUNTS, PATCHED_ITEMS, SPANS
from artifact.papers.countscope.present.captions import CI
from artifact.papers.countscope.present.keys import LAYOUT, K
from artifact.papers.countscope.present.scores import leaders, mean_cells, with_ci
from artifact.papers.countscope.present.stages import IMAGE_PATCHING, LIST_PATCHING, main_exhibit, patching
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Derive, Exhibit, Source, Table, View
from artifact.study.keys import Axis, Pattern

SIZE, SPAN = Axis("size"), Axis("span")
SCORES = {("p_expected",): "P(expected)", ("p_original",): "P(original)", ("ci",): "CI"}
LAYOUTS = ("first", "last")  # In the order of the paper's tables.
LAYOUT_ROWS = {(layout,): [layout] for layout in LAYOUTS}


def main_span(source: Source, table: str) -> pd.DataFrame:
    """Return the rows behind the paper's main tables, with their CI and whether the source is the smaller list.

    Lists are patched in several spans (items, separators or both), and a parameter selects the main one. Images have
    no separators, and so only one span.
    """
    rows = with_ci(source[table])
    rows = rows.assign(size=np.where(rows["source_n"] < rows["n"], "smaller", "larger"))
    return rows[rows["span"] == source.params.countscope.reading.main_span] if rows["span"].nunique() > 1 else rows


def continued_cells(source: Source) -> Iterator[Cell]:
    """Yield the CI of continued counting for each layout and k."""
    return mean_cells(source, main_span(source, "continued"), (LAYOUT, K, "ci"))


def maximum_cells(source: Source) -> Iterator[Cell]:
    """Yield the CI of the maximum count for each layout and k, for smaller and larger sources."""
    return mean_cells(source, main_span(source, "maximum"), (LAYOUT, SIZE, K, "ci"))


def maximum_table(view: View) -> Table:
    """Lay out the CI of the maximum count. Like the paper, it shows k = 1 and k = 2."""
    shown = product(("smaller", "larger"), (1, 2))
    columns = {(size, K(k), "ci"): f"{size.capitalize()} source, k = {k}" for size, k in shown}
    return view.grid(["Question"], LAYOUT_ROWS, columns)


def detail_cells(table: str, pattern: Pattern, layout: str | None = None) -> Derive:
    """Derive all three scores for each group of a stored table, in one layout or in all."""

    def derive(source: Source) -> Iterator[Cell]:
        rows = with_ci(source[table])
        for score in SCORES:
            yield from mean_cells(source, rows[rows["layout"] == layout] if layout else rows, pattern + score)

    return derive


def next_item_cells(source: Source) -> Iterator[Cell]:
    """Section 4.3.2: yield whether item k + 1 holds the continued count after the patch, or still its own position."""
    if "next_item" in source:
        yield from detail_cells("next_item", ("next_item", K))(source)
        rows = source["next_item"]
        means = pd.DataFrame([{"continued": rows["p_expected"].mean(), "position": rows["p_original"].mean()}])
        yield cell(("next_item", "holds"), "exact", leaders(means, source.params.tie_window)[0], rows)


def answer_exhibit(name: str, caption: str, rule: Callable[[int, int, int], int]) -> Exhibit:
    """Declare a table of the answers that a rule expects from the two counts and k. It needs no measurement."""
    counts = COUNTS[1:]
    rows = [[k, n, *(rule(n, target, k) for target in counts)] for k, n in product(PATCHED_ITEMS, counts)]
    return Exhibit(name, caption, {}, table=lambda _: Table(["k", "Source", *(f"Target {n}" for n in counts)], rows))


def detail_exhibits(table: str, title: str, of_images: str, *of_lists: str) -> Iterator[Exhibit]:
    """Declare the appendix's three tables of one test: for images, and for lists in each of the two layouts."""
    by_layout = {(layout, K(k)): [k, layout] for k, layout in product(PATCHED_ITEMS, LAYOUTS)}
    by_span = {(K(k), span): [k, span] for k, span in product(PATCHED_ITEMS, SPANS)}
    reads = {IMAGE_PATCHING: detail_cells(table, (LAYOUT, K))}
    caption = f"{title} in images, with the last k objects of a source image patched into a target." + CI
    yield Exhibit(of_images, caption, reads, lambda view: view.grid(["k", "Question"], by_layout, SCORES))
    for name, layout in zip(of_lists, LAYOUTS, strict=True):
        caption = (
            f"{title} in lists with the question {layout}. The last k items of a source list are patched into a "
            "target, and the span says whether that includes the items, the separators or both." + CI
        )
        reads = {LIST_PATCHING: detail_cells(table, (K, SPAN), layout)}
        yield Exhibit(name, caption, reads, lambda view: view.grid(["k", "Span"], by_span, SCORES))


EXHIBITS = [
    main_exhibit(
        "countscope-t3",
        "Continued counting. The hidden states of the last k items of a source prompt replace those of the first k "
        "items of a target. A model with an internal counter should count on from the source's total." + CI,
        patching(continued_cells),
        table=lambda view: view.grid(["Question"], LAYOUT_ROWS, {(K(k), "ci"): f"k = {k}" for k in PATCHED_ITEMS}),
    ),
    main_exhibit(
        "countscope-t4",
        "The maximum count. The hidden states of the last k items of a source prompt replace those of the last k items "
        "of a target. The paper expects the model to answer with the greatest count that any item then holds." + CI,
        patching(maximum_cells),
        table=maximum_table,
    ),
    answer_exhibit(
        "countscope-t12",
        "The answer that continued counting expects when k items are patched: the source's count plus the target's "
        "count, minus k.",
        pairs.continued,
    ),
    answer_exhibit(
        "countscope-t16",
        "The answer that the maximum count expects when k items are patched: the source's count, or the target's count "
        "minus k, whichever is greater.",
        pairs.maximum,
    ),
    *detail_exhibits("continued", "Continued counting", "countscope-t13", "countscope-t14", "countscope-t15"),
    *detail_exhibits("maximum", "Maximum count", "countscope-t17", "countscope-t18", "countscope-t19"),
]
