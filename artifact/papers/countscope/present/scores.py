"""From stored probabilities to the paper's scores, as cells with intervals."""

from collections.abc import Iterator
from dataclasses import replace
from string import Formatter

import pandas as pd

from artifact.papers.countscope.pairs import causal_influence
from artifact.study import means
from artifact.study.cells import Cell
from artifact.study.exhibit import Source

LIST_ACCURACY, LIST_PATCHING, LIST_READING = "lists-accuracy", "lists-patching", "lists-reading"
IMAGE_ACCURACY, IMAGE_PATCHING = "images-accuracy", "images-patching"
MAIN_TEXT, MAIN_VISION = ("qwen-7b",), ("qwen-vl-7b",)
MAIN = MAIN_TEXT + MAIN_VISION


def with_ci(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(
        ci=causal_influence(rows["clean_expected"], rows["clean_original"], rows["p_expected"], rows["p_original"])
    )


def with_drop(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(drop=rows["clean"] - rows["patched"])


def named_groups(rows: pd.DataFrame, name: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Split rows by the columns that a name such as `{layout}.k{k}.ci` mentions."""
    columns = [column for _, column, _, _ in Formatter().parse(name) if column]
    for values, group in rows.groupby(columns, sort=False) if columns else [((), rows)]:
        yield name.format(**dict(zip(columns, values, strict=True))), group


def mean_cells(
    source: Source, rows: pd.DataFrame, name: str, column: str | None = None, kind: str = "probability"
) -> Iterator[Cell]:
    """The mean of a column, by default the one that the name ends in, for each group that the name tells apart."""
    for cell_name, group in named_groups(rows, name):
        values = group[column or name.split(".")[-1]]
        mean = means.mean(cell_name, kind, values, group["prompt"], source.params.statistics)
        yield replace(mean, rows=frozenset(group["row"]))
