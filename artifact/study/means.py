"""Means over samples, with their deviation and a bootstrap interval."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading, Value, with_ties
from artifact.study.cells import Cell, cell
from artifact.study.params import Statistics


def mean(
    name: str,
    kind: str,
    values: pd.Series,
    prompts: pd.Series,
    statistics: Statistics,
    weights: pd.Series | None = None,
) -> Cell:
    """Seeds repeat prompts, and a repeat is no new evidence, so the bootstrap draws whole distinct prompts.

    One distinct prompt gives no interval.
    """
    samples = values.to_numpy(float)
    if not len(samples):
        return replace(cell(name, kind, None), n=0)
    clusters = pd.factorize(prompts)[0] if statistics.resample == "prompts" else np.arange(len(samples))
    weighed = np.ones(len(samples)) if weights is None else weights.to_numpy(float)
    sums, sizes = np.bincount(clusters, samples * weighed), np.bincount(clusters, weighed)
    result = replace(cell(name, kind, np.average(samples, weights=weighed)), n=len(samples))
    if len(samples) > 1:
        result = replace(result, sd=float(samples.std(ddof=1)))
    if len(sums) > 1:
        drawn = np.random.default_rng(0).integers(len(sums), size=(statistics.resamples, len(sums)))
        tail = (1 - statistics.confidence) / 2
        low, high = np.quantile(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1), [tail, 1 - tail])
        result = replace(result, low=float(low), high=float(high))
    return result


def rate_ties(hits: Sequence[Reading], weights: Sequence[float]) -> dict[Value, float]:
    """Return the sums of the hits' weights that near ties would have given, by gaining or by losing hits."""
    total, rivals = sum(weight for hit, weight in zip(hits, weights, strict=True) if hit.value), []
    for outcome, sign in ((True, 1), (False, -1)):
        flips = sorted(
            (hit.ties[outcome], weight) for hit, weight in zip(hits, weights, strict=True) if outcome in hit.ties
        )
        moved = accumulate(weight for _, weight in flips)
        rivals += [(round(total + sign * change, 4), gap) for (gap, _), change in zip(flips, moved, strict=True)]
    return with_ties(round(total, 4), rivals).ties


def accuracy(name: str, rows: pd.DataFrame, statistics: Statistics) -> Cell:
    """The percentage of answers that equal `count`, and the percentages that near ties would have given."""
    answers = map(Reading.from_columns, rows["value"], rows["ties"])
    hits = [answer.equals(count) for answer, count in zip(answers, rows["count"].tolist(), strict=True)]
    right = pd.Series([hit.value for hit in hits], dtype=float)
    result = mean(name, "accuracy", 100 * right, rows["prompt"], statistics)
    return replace(result, ties=rate_ties(hits, [100 / len(hits)] * len(hits)), rows=frozenset(rows["row"]))
