"""Exhibits of continued counting and the maximum count."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd

from artifact.papers.countscope import pairs
from artifact.papers.countscope.params import COUNTS, PATCHED_ITEMS, SPANS
from artifact.papers.countscope.present.scores import IMAGE_PATCHING, LIST_PATCHING, MAIN, leaders, mean_cells, with_ci
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Derive, Exhibit, Panel, Source, Table, View

SCORES = {"p_expected": "P(expected)", "p_original": "P(original)", "ci": "CI"}
LAYOUTS = ("first", "last")


def main_span(source: Source, table: str) -> pd.DataFrame:
    """Images have no separators, and so one kind of span."""
    rows = with_ci(source[table])
    rows = rows.assign(size=np.where(rows["source_n"] < rows["n"], "smaller", "larger"))
    return rows[rows["span"] == source.params.countscope.reading.main_span] if rows["span"].nunique() > 1 else rows


def continued_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(source, main_span(source, "continued"), "{layout}.k{k}.ci")


def continued_table(view: View) -> Table:
    return view.table(
        ["Question", *(f"k = {k}" for k in PATCHED_ITEMS)],
        lambda panel: ([layout, *(panel.spread(f"{layout}.k{k}.ci") for k in PATCHED_ITEMS)] for layout in LAYOUTS),
    )


def maximum_cells(source: Source) -> Iterator[Cell]:
    return mean_cells(source, main_span(source, "maximum"), "{layout}.{size}.k{k}.ci")


def maximum_table(view: View) -> Table:
    columns = list(product(("smaller", "larger"), (1, 2)))
    return view.table(
        ["Question", *(f"{size.capitalize()} source, k = {k}" for size, k in columns)],
        lambda panel: (
            [layout, *(panel.spread(f"{layout}.{size}.k{k}.ci") for size, k in columns)] for layout in LAYOUTS
        ),
    )


def detail_cells(table: str, name: str, layout: str | None = None) -> Derive:
    def derive(source: Source) -> Iterator[Cell]:
        rows = with_ci(source[table])
        for score in SCORES:
            yield from mean_cells(source, rows[rows["layout"] == layout] if layout else rows, f"{name}.{score}")

    return derive


def detail_table(heading: str, options: tuple[str, ...], name: str) -> Callable[[View], Table]:
    def rows(panel: Panel) -> Iterator[list[object]]:
        for k, option in product(PATCHED_ITEMS, options):
            prefix = name.format(k=k, layout=option, span=option)
            yield [k, option, *(panel.spread(f"{prefix}.{score}") for score in SCORES)]

    return lambda view: view.table(["k", heading, *SCORES.values()], rows)


def next_item_cells(source: Source) -> Iterator[Cell]:
    """Section 4.3.2: whether item k + 1 holds the continued count, or still its own position."""
    if "next_item" not in source:
        return
    rows = with_ci(source["next_item"])
    for score in SCORES:
        yield from mean_cells(source, rows, f"next_item.k{{k}}.{score}")
    means = pd.DataFrame([{"continued": rows["p_expected"].mean(), "position": rows["p_original"].mean()}])
    yield cell("next_item.holds", "exact", leaders(means, source.params.tie_window)[0], rows)


def expected_grid(rule: Callable[[int, int, int], int]) -> Callable[[View], Table]:
    counts = COUNTS[1:]
    rows = [
        [k, source, *(rule(source, target, k) for target in counts)] for k, source in product(PATCHED_ITEMS, counts)
    ]
    return lambda _: Table(["k", "Source", *(f"Target {target}" for target in counts)], rows)


def details(table: str, title: str, ids: tuple[str, str, str]) -> Iterator[Exhibit]:
    images, *by_layout = ids
    name = "{layout}.k{k}"
    reads = {IMAGE_PATCHING: detail_cells(table, name)}
    yield Exhibit(images, f"{title} in images.", reads, table=detail_table("Question", LAYOUTS, name))
    name = "k{k}.{span}"
    for exhibit, layout in zip(by_layout, LAYOUTS, strict=True):
        caption = f"{title} in lists with the question {layout}, by what is patched."
        yield Exhibit(
            exhibit,
            caption,
            {LIST_PATCHING: detail_cells(table, name, layout)},
            table=detail_table("Span", SPANS, name),
        )


EXHIBITS = [
    Exhibit(
        "countscope-t3",
        "Continued counting: CI after the source's last k items replace the target's first k.",
        {LIST_PATCHING: continued_cells, IMAGE_PATCHING: continued_cells},
        table=continued_table,
        paper_models=MAIN,
    ),
    Exhibit(
        "countscope-t4",
        "Maximum count: CI after the source's last k items replace the target's last k.",
        {LIST_PATCHING: maximum_cells, IMAGE_PATCHING: maximum_cells},
        table=maximum_table,
        paper_models=MAIN,
    ),
    Exhibit(
        "countscope-t12",
        "The answer that continued counting expects, Ns + Nt − k.",
        {},
        table=expected_grid(pairs.continued),
    ),
    Exhibit(
        "countscope-t16",
        "The answer that the maximum count expects, max(Ns, Nt − k).",
        {},
        table=expected_grid(pairs.maximum),
    ),
    *details("continued", "Continued counting", ("countscope-t13", "countscope-t14", "countscope-t15")),
    *details("maximum", "Maximum count", ("countscope-t17", "countscope-t18", "countscope-t19")),
]
