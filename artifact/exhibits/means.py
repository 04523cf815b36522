"""Means over samples, with their deviation and a bootstrap interval."""

from dataclasses import replace

import numpy as np
import pandas as pd

from artifact.config import Statistics
from artifact.exhibits.cells import Cell, cell
from artifact.readings import Reading, Value, with_rivals


def mean(name: str, kind: str, values: pd.Series, prompts: pd.Series, statistics: Statistics) -> Cell:
    """Seeds repeat prompts, and a repeat is no new evidence, so the bootstrap draws whole distinct prompts.

    One distinct prompt gives no interval.
    """
    samples = values.to_numpy(float)
    if not len(samples):
        return replace(cell(name, kind, None), n=0)
    clusters = pd.factorize(prompts)[0] if statistics.resample == "prompts" else np.arange(len(samples))
    sums, sizes = np.bincount(clusters, samples), np.bincount(clusters)
    result = replace(cell(name, kind, samples.mean()), n=len(samples))
    if len(samples) > 1:
        result = replace(result, sd=float(samples.std(ddof=1)))
    if len(sums) > 1:
        drawn = np.random.default_rng(0).integers(len(sums), size=(statistics.resamples, len(sums)))
        tail = (1 - statistics.confidence) / 2
        low, high = np.quantile(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1), [tail, 1 - tail])
        result = replace(result, low=float(low), high=float(high))
    return result


def accuracy(name: str, rows: pd.DataFrame, statistics: Statistics) -> Cell:
    """The percentage of answers that equal `count`, and the percentages that near ties would have given."""
    answers = [Reading.from_columns(value, ties) for value, ties in zip(rows["value"], rows["ties"], strict=True)]
    right = [answer.value == count for answer, count in zip(answers, rows["count"], strict=True)]
    result = mean(name, "accuracy", 100 * pd.Series(right, dtype=float), rows["prompt"], statistics)
    gains = [answer.ties[count] for answer, count in zip(answers, rows["count"], strict=True) if count in answer.ties]
    losses = [min(answer.ties.values()) for answer, hit in zip(answers, right, strict=True) if hit and answer.ties]
    rivals: list[tuple[Value, float]] = [
        (round(100 * (sum(right) + sign * flips) / len(right), 4), gap)
        for sign, gaps in ((1, gains), (-1, losses))
        for flips, gap in enumerate(sorted(gaps), start=1)
    ]
    return replace(result, ties=with_rivals(result.value, rivals).ties)
