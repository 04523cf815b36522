"""Means over samples, with their standard deviation and a bootstrap interval."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from artifact.base.near_ties import Reading, Value, with_ties
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Source
from artifact.study.keys import Key


def mean(key: Key, kind: str, values: pd.Series, rows: pd.DataFrame, source: Source, weights: Any = None) -> Cell:
    """Return the cell of a mean, with its sample size, standard deviation and percentile bootstrap interval.

    `rows` has the stored row of each value, whose column `prompt` identifies its prompt. Different seeds can draw the
    same prompt, and a repeat is no new evidence, so by default the bootstrap resamples distinct prompts with all their
    values. One distinct prompt gives no interval.
    """
    samples, statistics = values.to_numpy(float), source.params.statistics
    if not len(samples):
        return replace(cell(key, kind, None), n=0)
    clusters = pd.factorize(rows["prompt"])[0] if statistics.resample == "prompts" else np.arange(len(samples))
    weighed = np.ones(len(samples)) if weights is None else weights.to_numpy(float)
    sums, sizes = np.bincount(clusters, samples * weighed), np.bincount(clusters, weighed)
    result = replace(cell(key, kind, np.average(samples, weights=weighed), rows), n=len(samples))
    if len(samples) > 1:
        result = replace(result, sd=float(samples.std(ddof=1)))
    if len(sums) > 1:
        drawn = np.random.default_rng(0).integers(len(sums), size=(statistics.resamples, len(sums)))
        tail = (1 - statistics.confidence) / 2
        low, high = np.quantile(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1), [tail, 1 - tail])
        result = replace(result, low=float(low), high=float(high))
    return result


def rate_ties(hits: Sequence[Reading], weights: Sequence[float]) -> dict[Value, float]:
    """Return the other values that a hit rate would have if near ties had gone the other way, each with its gap.

    The rate is the sum of the weights of the hits. Misses become hits, or hits become misses, from the closest tie on.
    """
    weighted = list(zip(hits, weights, strict=True))
    total = sum(weight for hit, weight in weighted if hit.value)
    rivals = []
    for outcome, sign in ((True, 1), (False, -1)):
        flips = sorted((hit.ties[outcome], weight) for hit, weight in weighted if outcome in hit.ties)
        moved = accumulate(weight for _, weight in flips)
        rivals += [(round(total + sign * change, 4), gap) for (gap, _), change in zip(flips, moved, strict=True)]
    return with_ties(round(total, 4), rivals).ties


def accuracy(key: Key, rows: pd.DataFrame, source: Source) -> Cell:
    """Return the percentage of rows whose answer equals their `count`, with the values that near ties would give."""
    answers = map(Reading.from_columns, rows["value"], rows["ties"])
    hits = [answer.equals(count) for answer, count in zip(answers, rows["count"].tolist(), strict=True)]
    right = pd.Series([hit.value for hit in hits], dtype=float)
    result = mean(key, "accuracy", 100 * right, rows, source)
    return replace(result, ties=rate_ties(hits, [100 / len(hits)] * len(hits)))
