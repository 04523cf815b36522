"""The paper's scores, computed from stored probabilities, and their means as cells.

A stored row is one patched run. Its columns `p1` to `p9` hold the probability of each number as the answer.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading, argmax, boolean_reading, first_true
from artifact.papers.countscope.pairs import causal_influence
from artifact.papers.countscope.params import COUNTS
from artifact.study import means
from artifact.study.cells import Cell
from artifact.study.exhibit import Source
from artifact.study.keys import Axis, Key, Pattern

P_COLUMNS = [f"p{n}" for n in COUNTS]


def with_ci(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the column `ci`, the paper's causal influence: how far a patch moves the answer to the expected one."""
    ci = causal_influence(rows["clean_expected"], rows["clean_original"], rows["p_expected"], rows["p_original"])
    return rows.assign(ci=ci)


def with_drop(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the column `drop`: how much a patch lowers the probability of the right count."""
    return rows.assign(drop=rows["clean"] - rows["patched"])


def by_decoded_number(rows: pd.DataFrame, numbers: range, *, renormalise: bool = False) -> pd.DataFrame:
    """Repeat the rows for each number from 1, with the number in `decoded` and its probability in `p`.

    With `renormalise`, `p` is divided by the total probability of these numbers, which is kept as `mass`. `mean_cells`
    weights rows by `mass`, so its result is the renormalised mean, and not the mean of renormalised samples.
    """
    columns = P_COLUMNS[: len(numbers)]
    if renormalise:
        mass = rows[columns].sum(axis=1).clip(lower=np.finfo(float).tiny)
        rows = rows.assign(mass=mass, **{column: rows[column] / mass for column in columns})
    return pd.concat(rows.assign(decoded=n, p=rows[f"p{n}"]) for n in numbers)


def leaders(probabilities: pd.DataFrame, tie_window: float) -> dict[Any, Reading]:
    """Return the most probable column of each row, with its near ties.

    `tie_window` is a gap in logits, which equals a difference of log probabilities.
    """
    logs = np.log(probabilities.clip(lower=np.finfo(float).tiny))
    return {index: argmax(row, tie_window) for index, row in logs.to_dict("index").items()}


def half_reached(source: Source, by_layer: pd.Series, whole: float) -> Reading:
    """Return the first layer whose value is at least half of `whole`.

    A layer is a near tie if errors within the tolerance, in its value and in `whole`, could put it on the other side.
    """
    half, window = whole / 2, 1.5 * source.params.tolerances.probability.within
    reached = {layer: boolean_reading(bool(p >= half), abs(p - half), window) for layer, p in by_layer.items()}
    return first_true(reached)


def keyed_groups(rows: pd.DataFrame, pattern: Pattern) -> Iterator[tuple[Key, pd.DataFrame]]:
    """Group rows by the columns of a pattern's axes, and yield each group with its key.

    For example, `(LAYOUT, K, "ci")` gives the key `("first", "k2", "ci")` to the rows with that layout and k = 2.
    """
    columns = [part.column for part in pattern if isinstance(part, Axis)]
    for values, group in rows.groupby(columns, sort=False) if columns else [((), rows)]:
        value = dict(zip(columns, values, strict=True))
        yield tuple(part(value[part.column]) if isinstance(part, Axis) else part for part in pattern), group


def mean_cells(
    source: Source, rows: pd.DataFrame, pattern: Pattern, column: str | None = None, kind: str = "probability"
) -> Iterator[Cell]:
    """Yield the mean of a column in each of the `keyed_groups`. By default the pattern's last part names the column."""
    for key, group in keyed_groups(rows, pattern):
        yield means.mean(key, kind, group[column or key[-1]], group, source, group.get("mass"))
