"""Exhibits of the last token's attention to the list. The two orders of averaging give different numbers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from artifact.base.near_ties import Reading, argmax, fold, with_ties
from artifact.papers.routing.present.lens import MECHANISM
from artifact.study import plots
from artifact.study.cells import Cell, cell, read_at
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, per_seed

Weights = Float[np.ndarray, "layer head item"]
Shares = Float[np.ndarray, "layer item"]
EPSILON = 1e-9


def rows_of(source: Source, phase: str | None, layer: int | None = None) -> pd.DataFrame:
    rows = source["attention"]
    rows = rows[rows["layer"] == layer] if layer else rows
    return rows[rows["phase"] == phase] if phase else rows


def weights(source: Source, phase: str) -> Weights:
    rows = rows_of(source, phase)
    return rows["weight"].to_numpy(float).reshape(source.layers, rows["head"].nunique(), -1)


def renormalised(rows: np.ndarray) -> np.ndarray:
    return rows / (rows.sum(axis=-1, keepdims=True) + EPSILON)


def heads_weighted_equally(rows: Weights) -> Shares:
    """Table 2: renormalise each head, then average."""
    return renormalised(renormalised(rows).mean(axis=1))


def heads_weighted_by_mass(rows: Weights) -> Shares:
    """Figure 6 and section 5.5: average the raw heads, then renormalise."""
    return renormalised(rows.mean(axis=1))


def entropy(shares: Shares) -> Float[np.ndarray, " layer"]:
    return -(shares * np.log(np.maximum(shares, np.finfo(float).tiny))).sum(axis=-1)


def intruder_ratio(shares: np.ndarray, source: Source) -> np.ndarray:
    """The intruder's share over that of the mean other item."""
    index = source.params.routing.stimuli.intruder_index
    return shares[..., index] / np.maximum(np.delete(shares, index, axis=-1).mean(axis=-1), EPSILON)


@per_seed("setup")
def spread_cells(source: Source) -> Iterator[Cell]:
    for phase in ("p1", "p2"):
        shares = heads_weighted_equally(weights(source, phase))
        yield cell(f"{phase}.entropy", "attention", entropy(shares).mean(), rows_of(source, phase))
        yield cell(
            f"{phase}.uniformity", "attention", (shares.min(axis=1) / shares.max(axis=1)).mean(), rows_of(source, phase)
        )


def spread_table(view: View) -> Table:
    shown = {"P1 entropy": "p1.entropy", "P2 entropy": "p2.entropy", "P1 uniformity": "p1.uniformity"}
    return view.table(list(shown), lambda panel: [[panel.text(name, ".2f") for name in shown.values()]])


@per_seed("setup")
def ratio_cells(source: Source) -> Iterator[Cell]:
    ratios = intruder_ratio(heads_weighted_by_mass(weights(source, "p2")), source)
    return (
        cell(f"L{layer}.ratio", "ratio", ratio, rows_of(source, "p2", layer))
        for layer, ratio in enumerate(ratios, start=1)
    )


def ratio_figure(view: View) -> Any:
    limit = view.params.routing.reading.over_attended

    def draw(ax: Any, panel: Panel) -> None:
        layers, ratios = map(np.array, plots.measured(panel, "L#.ratio"))
        ax.bar(layers, ratios, color=np.where(ratios > limit, plots.VERMILION, plots.BLUE))
        ax.axhline(1, color="black", lw=0.6, label="equal attention")
        ax.axhline(limit, color=plots.VERMILION, lw=0.8, ls="--", label=f"over-attended above {limit:g}")
        plots.overlay(ax, view, *plots.expected(panel, "L#.ratio"))
        ax.set(xlabel="Layer", ylabel="Intruder / mean other item")

    return plots.each_panel(view, draw)


def count_above(ratios: Float[np.ndarray, " layer"], threshold: float, within: float) -> Reading:
    """A ratio within its tolerance of the threshold could fall either way. Its log is a gap in attention logits."""

    def side(ratio: float) -> Reading:
        above, close = ratio > threshold, abs(ratio - threshold) <= within * threshold
        return Reading(above, {not above: abs(math.log(ratio / threshold))} if close else {})

    return fold(lambda count, _, above: count + above, 0, dict(enumerate(map(side, ratios.tolist()))))


def extreme(ratios: np.ndarray, sign: int, start: int, within: float) -> Reading:
    """Return the index of the greatest ratio, or with a sign of -1 the least. Those whose tolerances overlap tie."""
    logs = sign * np.log(np.maximum(ratios, EPSILON))
    return argmax(dict(enumerate(logs.tolist(), start)), 2 * math.log1p(within))


@per_seed("setup")
def prose_cells(source: Source) -> Iterator[Cell]:
    p1, p2 = weights(source, "p1"), weights(source, "p2")
    ratios = intruder_ratio(heads_weighted_by_mass(p2), source)
    threshold, within = source.params.routing.reading.over_attended, source.params.tolerances.ratio.within

    def cells_at(layer: int) -> Iterator[Cell]:
        rows = rows_of(source, "p2", layer)
        by_head = intruder_ratio(renormalised(p2[layer - 1]), source)
        yield cell("most_ignoring.ratio", "ratio", ratios[layer - 1], rows)
        yield cell("most_ignoring.top_head", "exact", extreme(by_head, 1, 0, within), rows)
        yield cell("most_ignoring.top_head.ratio", "ratio", by_head.max(), rows)

    def range_of_top(layers: int) -> Iterator[Cell]:
        for name, pick in {"least": min, "greatest": max}.items():
            ratio = pick(sorted(ratios, reverse=True)[:layers], default=None)
            yield cell(f"over_attended.{name}.ratio", "ratio", ratio, rows_of(source, "p2"))

    lowest, over_attended = extreme(ratios, -1, 1, within), count_above(ratios, threshold, within)
    yield cell("over_attended_layers", "exact", over_attended, rows_of(source, "p2"))
    yield from read_at("routing-text/over_attended_layers", over_attended, range_of_top)
    yield cell("most_ignoring.layer", "exact", lowest, rows_of(source, "p2"))
    yield from read_at("routing-text/most_ignoring.layer", lowest, cells_at)
    changes = entropy(heads_weighted_by_mass(p2)) - entropy(heads_weighted_by_mass(p1))
    yield from (
        cell(f"L{layer}.entropy_change", "attention", change, rows_of(source, None, layer).query("phase != 'p3'"))
        for layer, change in enumerate(changes, start=1)
    )


def distinct(readings: list[Reading]) -> Reading:
    """Return how many values there are. Ties could leave only those that have none, or add every rival."""
    least = len({each.value for each in readings if not each.ties}) or 1
    most = len({value for each in readings for value in each.options})
    gap = max(gap for each in readings for gap in each.options.values())
    return with_ties(len({each.value for each in readings}), [(count, gap) for count in range(least, most + 1)])


@per_seed("setup")
def leader_cells(source: Source) -> Iterator[Cell]:
    """Section 5.1: in how many layers the first token leads the prompt, and which positions, from 0, lead the list."""
    within = source.params.tolerances.ratio.within
    for phase, rows in source["sink"].groupby("phase") if "sink" in source else ():
        ratios = (rows["first"] / rows["greatest_other"].clip(lower=EPSILON)).to_numpy()
        yield cell(f"{phase}.first_token_layers", "exact", count_above(ratios, 1, within), rows)
        shares, listed = heads_weighted_equally(weights(source, phase)), rows_of(source, phase)
        yield cell(f"{phase}.leading_position", "exact", extreme(shares.mean(axis=0), 1, 0, within), listed)
        yield cell(
            f"{phase}.leading_positions", "exact", distinct([extreme(each, 1, 0, within) for each in shares]), listed
        )


EXHIBITS = [
    Exhibit(
        "routing-t2",
        "Entropy (nats) and uniformity of the last token's attention over the list, averaged over layers.",
        {MECHANISM: spread_cells},
        table=spread_table,
    ),
    Exhibit(
        "routing-f6",
        "Attention to the intruder of P2 over that to the mean other item, by layer.",
        {MECHANISM: ratio_cells},
        figure=ratio_figure,
        paper_models=("qwen-3b",),
    ),
]
