"""Exhibits of what a token's latent count refers to, and of whether counts can be shifted by adding a vector.

In a list with groups of several types, the last item could hold the total, the count of its own type, or the count of
its own group. In the test of additivity, an item gets the mean difference between the states of two positions that are
k apart, and CountScope should then read a count that is greater by k.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from artifact.papers.countscope.params import SHIFTS
from artifact.papers.countscope.present.keys import K
from artifact.papers.countscope.present.scores import P_COLUMNS, keyed_groups, leaders, mean_cells, with_ci
from artifact.papers.countscope.present.stages import LIST_READING, main_exhibit, reading
from artifact.study import means, plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Derive, Source, Table, View
from artifact.study.keys import Axis

ARRANGEMENT = Axis("arrangement")
COUNTERS = {"total": plots.BLUE, "type": plots.ORANGE, "last_group": plots.GREEN}


def group_cells(source: Source) -> Iterator[Cell]:
    """Yield the probability of each count that the last item could hold, for each arrangement of the groups.

    Where no group is interrupted, the last group's count is the type's count, so it gets no cell.
    """
    for counter in COUNTERS:
        rows = source["groups"].query("arrangement != 'grouped'") if counter == "last_group" else source["groups"]
        yield from mean_cells(source, rows, (ARRANGEMENT, counter, "p"), counter)


def group_figure(view: View) -> Any:
    """Draw a bar for each count, under the paper's label for it. The first three plots are those of the paper."""
    arrangements = view.panels[0].along(ARRANGEMENT, "total", "p")
    shown = [(panel, arrangement) for arrangement in arrangements for panel in view.panels]
    figure, axes = plots.grid(len(shown), size=(2.5, 2.2))
    for ax, (panel, arrangement) in zip(axes, shown, strict=True):
        labels = zip(COUNTERS, ("Gen", "Sp") if arrangement == "grouped" else ("Gen", "Sp-A", "Sp-L"), strict=False)
        keys = {f"{label}\n{counter.replace('_', ' ')}": (arrangement, counter, "p") for counter, label in labels}
        plots.bars(ax, view, panel, keys, list(COUNTERS.values()))
        ax.set(title=f"{panel.name}\n{arrangement.replace('_', ' ')}", ylabel="Probability", ylim=(0, 1))
    return figure


def shift_cells(items: str, scores: tuple[str, ...] = ("ci",)) -> Derive:
    """Derive the scores of additivity for each shift k, and their means over k.

    `items` is `own` for the kind of item that the vectors come from, or `animals`. The score `hit_rate` is how often
    the expected count is the most probable one.
    """

    def derive(source: Source) -> Iterator[Cell]:
        rows = with_ci(source["additivity"].query(f"items == {items!r}"))
        answers = leaders(rows[P_COLUMNS], source.params.tie_window).values()
        hits = [answer.equals(f"p{n}") for answer, n in zip(answers, rows["expected"], strict=True)]
        rows = rows.assign(hit=hits, hit_rate=[hit.value for hit in hits], weight=1.0)
        # A smaller shift has more items to start from, so the mean weights the rows to give each k an equal share.
        balanced = rows.assign(weight=len(rows) / len(SHIFTS) / rows.groupby("k")["k"].transform("size"))
        for score in scores:
            for key, group in [*keyed_groups(rows, (K, score)), (("mean", score), balanced)]:
                (mean,) = mean_cells(source, group.assign(**{score: group[score] * group["weight"]}), key)
                if group is balanced:
                    mean = replace(mean, sd=float(rows[score].astype(float).std()))
                if score == "hit_rate":
                    mean = replace(mean, ties=means.rate_ties(list(group["hit"]), list(group["weight"] / len(group))))
                yield mean

    return derive


def shift_table(labels: dict[str, str]) -> Callable[[View], Table]:
    """Lay out a row for each of these scores, with a column for each shift and one for their mean."""
    columns = {K(k): f"k = {k}" for k in SHIFTS} | {"mean": "Mean"}
    return lambda view: view.table(
        ["Metric", *columns.values()],
        lambda panel: ([labels[score], *(panel.spread((shift, score)) for shift in columns)] for score in labels),
    )


EXHIBITS = [
    main_exhibit(
        "countscope-t5",
        "Additivity: CI of CountScope's reading after an item gets the mean difference to the position k further on.",
        reading(shift_cells("own")),
        table=shift_table({"ci": "CI"}),
    ),
    main_exhibit(
        "countscope-t20",
        "Additivity across types: vectors from fruits, added to animals.",
        {LIST_READING: shift_cells("animals", ("ci", "hit_rate"))},
        table=shift_table({"ci": "CI", "hit_rate": "Hit rate"}),
        rates=(".hit_rate",),
    ),
    main_exhibit(
        "countscope-f5",
        "CountScope on the last item of a list in groups: the total, its type's count, or its last group's.",
        reading(group_cells),
        figure=group_figure,
    ),
]
