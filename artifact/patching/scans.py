"""Activation patching of one component at a time, from each pair's source into its target.

A component is a head, a neuron or a whole layer's site. Its result, `recovered`, is (patched − target) / (source −
target), where each term is a mean score over the pairs. So 0 means that the patch did nothing, and 1 that it gave the
target the source's score. The confidence interval is a bootstrap over the pairs.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from artifact.base.errors import UsageError
from artifact.base.layers import layer_index, layer_number
from artifact.base.progress import progress
from artifact.base.sites import NEURON
from artifact.models import sites
from artifact.models.model import Model
from artifact.models.prompts import Chat
from artifact.patching.engine import Engine
from artifact.patching.pairs import Component, Pair, require_gap

RUNS_IN_A_PIECE = 1024  # A scan is measured in pieces of at most so many runs, and an interruption loses only one.
COLUMNS_AT_ONCE = 1024  # Bounds the memory of the bootstrap.
Patches = Sequence[Component]  # Those that are made in one run.
Scores = Float[np.ndarray, "pair source_target_and_runs"]
Measure = Callable[[Sequence[Pair], Sequence[Patches]], Scores]


def components(
    model: Model, pairs: Sequence[Pair], site: str, layers: Iterable[int], by_position: bool
) -> list[Component]:
    """Return a site's components in the layers with these indices, and with `by_position` at each aligned token."""
    sites.require(model, site)
    if by_position and (pair := next((pair for pair in pairs if pair.positions != pairs[0].positions), None)):
        raise UsageError(
            f"{pair.name} has {len(pair.positions)} tokens, and {pairs[0].name} has {len(pairs[0].positions)}, so "
            "their positions cannot be averaged. Reword one, or count from the ends with --last N "
            "(`last=` in Python)."
        )
    units: Any = range(sites.units(model, site)) or [None]
    positions: Any = pairs[0].positions if by_position else [None]
    return [Component(site, *place) for place in product(layers, units, positions)]


def measure(model: Model, pairs: Sequence[Pair], runs: Sequence[Patches]) -> Scores:
    """Return the scores of each pair's source, its target, and its target under each run's patches."""
    asked = [readout for pair in pairs for readout in (*pair.ends(), *map(pair.patched, runs))]
    return np.array([*map(Engine(model).read(asked).__getitem__, asked)]).reshape(len(pairs), -1)


def effects(pairs: Sequence[Pair], runs: list[Any], measured: Measure) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each run moves each pair's score from the target's, and how far the source's lies from that.

    Where there are few runs, several pairs go into one piece, so that they can share a pack.
    """
    moved, gaps = np.empty((len(pairs), len(runs))), np.empty(len(pairs))
    with progress("scan", total=moved.size) as bar:
        for rows in _slices(len(pairs), max(1, RUNS_IN_A_PIECE // len(runs))):
            for columns in _slices(len(runs), RUNS_IN_A_PIECE):
                scores = measured(pairs[rows], runs[columns])
                moved[rows, columns], gaps[rows] = scores[:, 2:] - scores[:, 1:2], scores[:, 0] - scores[:, 1]
                bar.update(moved[rows, columns].size)
    return moved, gaps


def _slices(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def recovered(pairs: Sequence[Pair], moved: np.ndarray, gaps: np.ndarray, statistics: Any) -> pd.DataFrame:
    """Return each run's share of the gap, with its bootstrap interval.

    Copies of one pair are resampled together. There is no interval for one distinct pair, or if the mean gap may be 0.
    """
    require_gap(pairs, [*gaps])
    number = {pair: index for index, pair in enumerate(dict.fromkeys(pairs))}
    draws = np.random.default_rng(0).multinomial(len(number), [1 / len(number)] * len(number), statistics.resamples)
    weights, tail = draws[:, [number[pair] for pair in pairs]].astype(float), (1 - statistics.confidence) / 2
    drawn_gaps, bounds = weights @ gaps, np.full((2, moved.shape[1]), np.nan)
    if len(number) > 1 and np.quantile(drawn_gaps, [tail, 1 - tail]).prod() > 0:
        for some in _slices(moved.shape[1], COLUMNS_AT_ONCE):
            bounds[:, some] = np.quantile(weights @ moved[:, some] / drawn_gaps[:, None], [tail, 1 - tail], axis=0)
    return pd.DataFrame({"recovered": moved.sum(axis=0) / gaps.sum(), "low": bounds[0], "high": bounds[1]})


def labelled(chosen: Sequence[Component], values: pd.DataFrame) -> pd.DataFrame:
    """Put each row's component before its values, with layers counted from 1. Neurons get a last column."""
    rows = [
        (site, layer_number(layer), None if site == NEURON else unit, position)
        for site, layer, unit, position in chosen
    ]
    table = pd.DataFrame(rows, columns=["site", "layer", "head", "position"]).join(values)
    if any(component.site == NEURON for component in chosen):
        table["neuron"] = [component.unit if component.site == NEURON else None for component in chosen]
    return table.astype({name: "Int64" for name in ("head", "position", "neuron") if name in table})


def components_in(table: pd.DataFrame) -> list[Component]:
    """Return the component of each row of a table that `labelled` made."""
    if not isinstance(table, pd.DataFrame) or not {"site", "layer"} <= set(table):
        raise UsageError("Give rows of a table that `scan` or `attribute` returned.")

    def known(row: dict[str, Any], *names: str) -> int | None:
        return next((int(row[name]) for name in names if pd.notna(row.get(name))), None)

    return [
        Component(row["site"], layer_index(int(row["layer"])), known(row, "head", "neuron"), known(row, "position"))
        for row in table.to_dict("records")
    ]


def scan(
    chat: Chat, pairs: Sequence[Pair], chosen: Sequence[Component], measured: Measure, statistics: Any
) -> pd.DataFrame:
    """Patch each chosen component alone, and return a table with a row for each."""
    moved, gaps = effects(pairs, [(component,) for component in chosen], measured)
    table = labelled(chosen, recovered(pairs, moved, gaps, statistics))
    positions = dict.fromkeys(component.position for component in chosen if component.position is not None)
    tokens = {at: chat.tokenizer.decode([pairs[0].target.ids[at]]) for at in positions}
    table.attrs = {"pairs": len(pairs), "gap": float(gaps.mean()), "first_targets_tokens": tokens}
    return table
