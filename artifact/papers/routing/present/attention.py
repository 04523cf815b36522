"""Table 2 and Figure 6: how the last token's attention is spread over the items of the list.

The paper asks whether attention collapses onto a few items of a plain list (P1), and whether it picks out the intruder
in P2. It combines the heads of a layer in two ways, which give different numbers. `ListAttention` has both.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from artifact.base.layers import by_layer_number, layer_index, layer_number
from artifact.base.near_ties import Reading, argmax, fold, with_ties
from artifact.papers.routing.present.lens import MECHANISM
from artifact.study import plots
from artifact.study.cells import Cell, cell, read_at
from artifact.study.exhibit import Exhibit, Panel, Source, View, panel_table, per_seed
from artifact.study.keys import LAYER

EPSILON = 1e-9


class ListAttention:
    """The last token's attention to each item of the list in one prompt: `p1`, `p2` or `p3`.

    Each array of shares sums to 1 over its last axis, the items.

    Attributes:
        weights: The raw attention weights, of shape (layer, head, item).
        by_head: Each head's shares, of the same shape.
        equal_heads: Table 2's shares, (layer, item). Heads are renormalised and then averaged, so all count the same.
        by_mass: The shares of Figure 6 and section 5.5, (layer, item). Raw heads are averaged and then renormalised,
            so a head counts for as much as it attends to the list.
    """

    def __init__(self, source: Source, phase: str) -> None:
        self.rows = source["attention"].query("phase == @phase")
        self.weights = self.rows["weight"].to_numpy(float).reshape(source.layers, self.rows["head"].nunique(), -1)
        self.by_head = _renormalised(self.weights)
        self.equal_heads = _renormalised(self.by_head.mean(axis=1))
        self.by_mass = _renormalised(self.weights.mean(axis=1))


def _renormalised(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum(axis=-1, keepdims=True) + EPSILON)


def entropy(shares: Float[np.ndarray, "*batch item"]) -> Float[np.ndarray, "*batch"]:
    """Return the entropy over the items, in nats."""
    return -(shares * np.log(np.maximum(shares, np.finfo(float).tiny))).sum(axis=-1)


def intruder_ratio(shares: Float[np.ndarray, "*batch item"], source: Source) -> Float[np.ndarray, "*batch"]:
    """Return the share at the intruder's position, divided by the mean share of the other items."""
    index = source.params.routing.stimuli.intruder_index
    return shares[..., index] / np.maximum(np.delete(shares, index, axis=-1).mean(axis=-1), EPSILON)


def count_true(truths: Iterable[Reading], start: int = 0) -> Reading:
    """Count the readings that are true, from `start`. The counts that their near ties would give are its ties."""
    return fold(lambda count, _, holds: count + int(holds), start, dict(enumerate(truths)))


def count_above(ratios: Float[np.ndarray, " layer"], threshold: float, within: float) -> Reading:
    """Count the ratios above a threshold. One within the relative tolerance `within` of it is a near tie.

    The gap of that tie is the log of the ratio over the threshold, which is a difference of attention logits.
    """

    def side(ratio: float) -> Reading:
        close = abs(ratio - threshold) <= within * threshold
        return Reading(ratio > threshold, {ratio <= threshold: abs(math.log(ratio / threshold))} if close else {})

    return count_true(map(side, ratios.tolist()))


def extreme(ratios: np.ndarray, within: float, *, sign: int = 1, start: int = 0) -> Reading:
    """Return the position, from `start`, of the greatest ratio, or with a `sign` of -1 of the least.

    Two ratios nearly tie if their relative tolerances, each of size `within`, overlap.
    """
    logs = sign * np.log(np.maximum(ratios, EPSILON))
    return argmax(dict(enumerate(logs.tolist(), start)), 2 * math.log1p(within))


def count_distinct(readings: list[Reading]) -> Reading:
    """Count the distinct values. Near ties could leave only the values that have no tie, or could add every rival."""
    least = len({reading.value for reading in readings if not reading.ties}) or 1
    most = len({value for reading in readings for value in reading.options})
    gap = max(gap for reading in readings for gap in reading.options.values())
    return with_ties(len({reading.value for reading in readings}), [(count, gap) for count in range(least, most + 1)])


def spread_cells(source: Source) -> Iterator[Cell]:
    """Table 2: entropy and uniformity (the least share over the greatest), each averaged over the layers."""
    for phase in ("p1", "p2"):
        attention = ListAttention(source, phase)
        uniformity = attention.equal_heads.min(axis=1) / attention.equal_heads.max(axis=1)
        yield cell((phase, "entropy"), "attention", entropy(attention.equal_heads).mean(), attention.rows)
        yield cell((phase, "uniformity"), "attention", uniformity.mean(), attention.rows)


@panel_table("P1 entropy", "P2 entropy", "P1 uniformity")
def spread_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out Table 2."""
    yield [panel.text(key, ".2f") for key in [("p1", "entropy"), ("p2", "entropy"), ("p1", "uniformity")]]


def ratio_cells(source: Source) -> Iterator[Cell]:
    """Figure 6: in each layer, the attention to P2's intruder relative to the other items."""
    p2 = ListAttention(source, "p2")
    for layer, ratio in by_layer_number(intruder_ratio(p2.by_mass, source)).items():
        yield cell((LAYER(layer), "ratio"), "ratio", ratio, p2.rows[p2.rows["layer"] == layer])


def draw_ratios(ax: Any, view: View, panel: Panel) -> None:
    """Draw Figure 6, with the layers that over-attend the intruder in another colour."""
    limit = view.params.routing.reading.over_attended
    layers, ratios = map(np.array, plots.measured(panel, (LAYER, "ratio")))
    ax.bar(layers, ratios, color=np.where(ratios > limit, plots.VERMILION, plots.BLUE))
    plots.explain_colour(ax, plots.VERMILION, f"above the paper's threshold of {limit:g}")
    plots.explain_colour(ax, plots.BLUE, "not above it")
    plots.baseline(ax, 1, "equal attention")
    plots.overlay(ax, view, *plots.expected(panel, (LAYER, "ratio")))
    plots.heading(ax, panel, f"above {limit:g} in {(ratios > limit).sum()} of {len(layers)} layers")
    ax.set(xlabel="Layer", ylabel="Attention to the odd word, relative\nto the average repeated word")
    ax.locator_params(axis="x", integer=True)


def prose_cells(source: Source) -> Iterator[Cell]:
    """Section 5.5: the layers that attend most and least to the intruder, and how it changes each layer's entropy."""
    p1, p2 = ListAttention(source, "p1"), ListAttention(source, "p2")
    ratios = intruder_ratio(p2.by_mass, source)
    within = source.params.tolerances.ratio.within

    def range_of_top(count: int) -> Iterator[Cell]:
        top = sorted(ratios, reverse=True)[:count]
        yield cell(("over_attended", "least", "ratio"), "ratio", min(top, default=None), p2.rows)
        yield cell(("over_attended", "greatest", "ratio"), "ratio", max(top, default=None), p2.rows)

    def cells_at(layer: int) -> Iterator[Cell]:
        rows = p2.rows[p2.rows["layer"] == layer]
        by_head = intruder_ratio(p2.by_head[layer_index(layer)], source)
        yield cell(("most_ignoring", "ratio"), "ratio", ratios[layer_index(layer)], rows)
        yield cell(("most_ignoring", "top_head"), "exact", extreme(by_head, within), rows)
        yield cell(("most_ignoring", "top_head", "ratio"), "ratio", by_head.max(), rows)

    over_attended = count_above(ratios, source.params.routing.reading.over_attended, within)
    yield cell("over_attended_layers", "exact", over_attended, p2.rows)
    yield from read_at("routing-text/over_attended_layers", over_attended, range_of_top)
    lowest = extreme(ratios, within, sign=-1, start=layer_number(0))
    yield cell(("most_ignoring", "layer"), "exact", lowest, p2.rows)
    yield from read_at("routing-text/most_ignoring.layer", lowest, cells_at)
    both = source["attention"].query("phase != 'p3'")
    for layer, change in by_layer_number(entropy(p2.by_mass) - entropy(p1.by_mass)).items():
        yield cell((LAYER(layer), "entropy_change"), "attention", change, both[both["layer"] == layer])


def leader_cells(source: Source) -> Iterator[Cell]:
    """Section 5.1: in how many layers the prompt's first token gets most attention, and which list positions do.

    Positions count from 0. `leading_position` leads on average, and `leading_positions` counts those that lead a layer.
    """
    if "sink" not in source:
        return
    within = source.params.tolerances.ratio.within
    for phase, rows in source["sink"].groupby("phase"):
        ratios = (rows["first"] / rows["greatest_other"].clip(lower=EPSILON)).to_numpy()
        yield cell((phase, "first_token_layers"), "exact", count_above(ratios, 1, within), rows)
        listed = ListAttention(source, phase)
        leaders = [extreme(shares, within) for shares in listed.equal_heads]
        yield cell((phase, "leading_position"), "exact", extreme(listed.equal_heads.mean(axis=0), within), listed.rows)
        yield cell((phase, "leading_positions"), "exact", count_distinct(leaders), listed.rows)


EXHIBITS = [
    Exhibit(
        "routing-t2",
        "How evenly the last token attends to the words of the list, averaged over the layers. The entropy is in nats, "
        "and uniformity is the smallest share of attention divided by the largest. P1 is a list of one repeated word, "
        "and P2 is the same list with one other word in it.",
        {MECHANISM: per_seed("setup", spread_cells)},
        table=spread_table,
    ),
    Exhibit(
        "routing-f6",
        "One word of a list of repeated words is replaced by another, which the paper calls the intruder. Each bar is "
        "the last token's attention to that word in one layer, divided by its mean attention to the other words.",
        {MECHANISM: per_seed("setup", ratio_cells)},
        figure=plots.Chart("Does the model attend to the one word that differs?", plots.panel_figure(draw_ratios)),
        paper_models=("qwen-3b",),
    ),
]
