"""Exhibits of counters by type, and of adding to a count."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from artifact.papers.countscope.params import SHIFTS
from artifact.papers.countscope.present.scores import (
    IMAGE_PATCHING,
    LIST_READING,
    MAIN,
    MAIN_TEXT,
    P_COLUMNS,
    leaders,
    mean_cells,
    named_groups,
    with_ci,
)
from artifact.study import plots
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Source, Table, View
from artifact.study.means import rate_ties

COUNTERS = {"total": plots.BLUE, "type": plots.ORANGE, "last_group": plots.GREEN}


def group_cells(source: Source) -> Iterator[Cell]:
    for counter in COUNTERS:
        rows = source["groups"].query("arrangement != 'grouped'") if counter == "last_group" else source["groups"]
        yield from mean_cells(source, rows, f"{{arrangement}}.{counter}.p", counter)


def group_figure(view: View) -> Any:
    """The first three panels are the paper's."""
    shown = [(panel, arrangement) for arrangement in view.panels[0].parts(0) for panel in view.panels]
    figure, axes = plots.grid(len(shown), size=(2.5, 2.2))
    for ax, (panel, arrangement) in zip(axes, shown, strict=True):
        labels = ("Gen", "Sp") if arrangement == "grouped" else ("Gen", "Sp-A", "Sp-L")
        names = {
            f"{label}\n{counter.replace('_', ' ')}": f"{arrangement}.{counter}.p"
            for label, counter in zip(labels, COUNTERS, strict=False)
        }
        plots.bars(ax, view, panel, names, list(COUNTERS.values()))
        ax.set(title=f"{panel.name}\n{arrangement.replace('_', ' ')}", ylabel="Probability", ylim=(0, 1))
    return figure


def shift_cells(items: str, scores: tuple[str, ...] = ("ci",)) -> Callable[[Source], Iterator[Cell]]:
    def derive(source: Source) -> Iterator[Cell]:
        rows = with_ci(source["additivity"].query(f"items == {items!r}"))
        read = leaders(rows[P_COLUMNS], source.params.tie_window).values()
        hits = [each.equals(f"p{n}") for each, n in zip(read, rows["expected"], strict=True)]
        # Smaller shifts have more items to start from; weigh the rows so that each k counts alike.
        weight = len(rows) / len(SHIFTS) / rows.groupby("k")["k"].transform("size")
        rows = rows.assign(hit=hits, hit_rate=[hit.value for hit in hits], weight=1.0)
        for score in scores:
            for name, group in [*named_groups(rows, f"k{{k}}.{score}"), (f"mean.{score}", rows.assign(weight=weight))]:
                (mean,) = mean_cells(source, group.assign(**{score: group[score] * group["weight"]}), name)
                if name.startswith("mean."):
                    mean = replace(mean, sd=float(rows[score].astype(float).std()))
                if score == "hit_rate":
                    mean = replace(mean, ties=rate_ties(list(group["hit"]), list(group["weight"] / len(group))))
                yield mean

    return derive


def shift_table(scores: dict[str, str]) -> Callable[[View], Table]:
    columns = [*(f"k{k}" for k in SHIFTS), "mean"]
    return lambda view: view.table(
        ["Metric", *(f"k = {k}" for k in SHIFTS), "Mean"],
        lambda panel: (
            [label, *(panel.spread(f"{each}.{score}") for each in columns)] for score, label in scores.items()
        ),
    )


def both_media(derive: Any) -> dict[str, Any]:
    return {LIST_READING: derive, IMAGE_PATCHING: derive}


EXHIBITS = [
    Exhibit(
        "countscope-t5",
        "Additivity: CI of CountScope's reading after an item gets the mean difference to the position k further on.",
        both_media(shift_cells("own")),
        table=shift_table({"ci": "CI"}),
        paper_models=MAIN,
    ),
    Exhibit(
        "countscope-t20",
        "Additivity across types: vectors from fruits, added to animals.",
        {LIST_READING: shift_cells("animals", ("ci", "hit_rate"))},
        table=shift_table({"ci": "CI", "hit_rate": "Hit rate"}),
        rates=(".hit_rate",),
        paper_models=MAIN_TEXT,
    ),
    Exhibit(
        "countscope-f5",
        "CountScope on the last item of a list in groups: the total, its type's count, or its last group's.",
        both_media(group_cells),
        figure=group_figure,
        paper_models=MAIN,
    ),
]
