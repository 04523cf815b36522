"""Exhibits of what a token's latent count refers to, and of whether counts can be shifted by adding a vector.

In a list with groups of several types, the last item could hold the total, the count of its own type, or the count of
its own group. In the test of additivity, an item gets the mean difference between the states of two positions that are
k apart, and CountScope should then read a count that is greater by k.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from artifact.papers.countscope.params import LONGEST, SHIFTS
from artifact.papers.countscope.present.captions import CI, COUNTSCOPE
from artifact.papers.countscope.present.keys import K
from artifact.papers.countscope.present.scores import P_COLUMNS, keyed_groups, leaders, mean_cells, with_ci
from artifact.papers.countscope.present.stages import LIST_READING, main_exhibit, reading
from artifact.study import means, plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Derive, Panel, Source, Table, View
from artifact.study.keys import Axis, Key

ARRANGEMENT = Axis("arrangement")
COUNTERS = {"total": plots.BLUE, "type": plots.ORANGE, "last_group": plots.GREEN}
COUNTER_LABELS = {  # With the paper's abbreviations.
    "total": "all items (Gen)",
    "type": "items of its type (Sp, Sp-A)",
    "last_group": "items of its own group (Sp-L)",
}
ARRANGEMENTS = {
    "grouped": "in groups\nA A B B B",
    "interrupted": "interrupted\nA B B A A",
    "interrupted_by_one": "interrupted by one\nA B A A",
}


def group_cells(source: Source) -> Iterator[Cell]:
    """Yield the probability of each count that the last item could hold, for each arrangement of the groups.

    Where no group is interrupted, the last group's count is the type's count, so it gets no cell.
    """
    for counter in COUNTERS:
        rows = source["groups"].query("arrangement != 'grouped'") if counter == "last_group" else source["groups"]
        yield from mean_cells(source, rows, (ARRANGEMENT, counter, "p"), counter)


def draw_groups(ax: Any, view: View, panel: Panel) -> None:
    """Draw a cluster of bars for each arrangement of the groups, with a bar for each count that the item could hold."""
    keys, colours, places, centres = dict[str, Key](), [], list[float](), []
    for arrangement in ARRANGEMENTS:
        counters = [counter for counter in COUNTERS if (arrangement, counter) != ("grouped", "last_group")]
        start = places[-1] + 2 if places else 0
        keys |= {f"{arrangement} {counter}": (arrangement, counter, "p") for counter in counters}
        colours += [COUNTERS[counter] for counter in counters]
        places += [start + index for index in range(len(counters))]
        centres.append((start + places[-1]) / 2)
    plots.bars(ax, view, panel, keys, colours, places)
    for counter, colour in COUNTERS.items():
        plots.explain_colour(ax, colour, COUNTER_LABELS[counter])
    plots.baseline(ax, 1 / LONGEST, f"a random guess from 1 to {LONGEST}")
    ax.set_xticks(centres, ARRANGEMENTS.values(), size=7.5)
    ax.set(ylabel="Probability of that count", ylim=(0, 1))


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
        "Whether counts can be added as vectors. We add to an item's hidden states the mean difference between its "
        "position and the position k further on, and expect CountScope to read a count that is greater by k."
        + COUNTSCOPE
        + CI,
        reading(shift_cells("own")),
        table=shift_table({"ci": "CI"}),
    ),
    main_exhibit(
        "countscope-t20",
        "The test of Table 5 across types of item: the mean differences between positions come from lists of fruits, "
        "and are added to lists of animals. The hit rate is how often the expected count is the most probable." + CI,
        {LIST_READING: shift_cells("animals", ("ci", "hit_rate"))},
        table=shift_table({"ci": "CI", "hit_rate": "Hit rate"}),
        rates=(".hit_rate",),
    ),
    main_exhibit(
        "countscope-f5",
        "CountScope reads the last item of a list or image with several types of item. That item could hold the total, "
        "the count of its own type, or the count of its own unbroken group. In A B B A A, for example, those are 5, 3 "
        "and 2. The last two are the same unless another type interrupts." + COUNTSCOPE,
        reading(group_cells),
        figure=plots.Chart(
            "With several types of item, which count does the last item hold?",
            plots.panel_figure(draw_groups, columns=2, size=(3.8, 2.4)),
        ),
    ),
]
