"""From stored probabilities to the paper's scores, as cells with intervals."""

from collections.abc import Iterator
from dataclasses import replace
from string import Formatter
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading, argmax, boolean_reading, first_true
from artifact.papers.countscope.pairs import causal_influence
from artifact.papers.countscope.params import COUNTS
from artifact.study import means
from artifact.study.cells import Cell
from artifact.study.exhibit import Source

LIST_ACCURACY, LIST_PATCHING, LIST_READING = "lists-accuracy", "lists-patching", "lists-reading"
IMAGE_ACCURACY, IMAGE_PATCHING = "images-accuracy", "images-patching"
MAIN_TEXT, MAIN_VISION = ("qwen-7b",), ("qwen-vl-7b",)
MAIN = MAIN_TEXT + MAIN_VISION
COLD_TO_HOT = "coolwarm"  # The colours of the paper's heat maps.
P_COLUMNS = [f"p{n}" for n in COUNTS]


def with_ci(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(
        ci=causal_influence(rows["clean_expected"], rows["clean_original"], rows["p_expected"], rows["p_original"])
    )


def with_drop(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(drop=rows["clean"] - rows["patched"])


def decoded(rows: pd.DataFrame, shown: range, *, renormalise: bool = False) -> pd.DataFrame:
    """Return a row for each number that is shown. Weighing each by its `mass` renormalises a mean, not its samples."""
    columns = P_COLUMNS[: len(shown)]
    if renormalise:
        mass = rows[columns].sum(axis=1).clip(lower=np.finfo(float).tiny)
        rows = rows.assign(mass=mass, **{column: rows[column] / mass for column in columns})
    return pd.concat(rows.assign(decoded=n, p=rows[f"p{n}"]) for n in shown)


def leaders(probabilities: pd.DataFrame, tie_window: float) -> dict[Any, Reading]:
    """Return the column that leads in each row. The log of a ratio of probabilities is a gap in logits."""
    logs = np.log(probabilities.clip(lower=np.finfo(float).tiny))
    return {index: argmax(row, tie_window) for index, row in logs.to_dict("index").items()}


def half_reached(source: Source, by_layer: pd.Series, whole: float) -> Reading:
    """Return the first layer with half of the whole. A layer ties if the tolerances of both could change its side."""
    close = 1.5 * source.params.tolerances.probability.within
    return first_true(
        {
            layer: boolean_reading(bool(value >= whole / 2), abs(value - whole / 2), close)
            for layer, value in by_layer.items()
        }
    )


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
        mean = means.mean(cell_name, kind, values, group["prompt"], source.params.statistics, group.get("mass"))
        yield replace(mean, rows=frozenset(group["row"]))
