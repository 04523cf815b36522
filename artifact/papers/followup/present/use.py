"""followup-use: how many dimensions of a count's mean state it takes to set the answer, and what a probe finds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.followup.params import COUNTS
from artifact.papers.followup.present import shared
from artifact.papers.followup.present.shared import accuracy_row, averaged, band, by_suffix, percent, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, panel_table, together
from artifact.study.keys import LAYER, LENGTH, Axis, Key

RANK = Axis("rank", "rank")
PLACES = {"commas": "every comma", "last_token": "the last token"}
SUBSPACES = {
    "learned": ("a learned subspace", plots.BLUE, "o"),
    "components": ("the top principal components", plots.GREEN, "s"),
    "probe": ("the probe's direction", plots.VERMILION, "D"),
    "random": ("a random subspace", plots.GREY, "x"),
}
PROBES = {"spaces": "with spaces", "commas": "with commas", "untrained_spaces": "with spaces and untrained weights"}


def _scores(key: Key, rows: pd.DataFrame, source: Source) -> Iterator[Cell]:
    """Yield how often the answer is the count that was put in, and how often that count has the top digit logit."""
    yield from shared.scores(key, rows, source)
    top = np.array(COUNTS)[rows[[f"logit{n}" for n in COUNTS]].to_numpy().argmax(axis=1)]
    yield shared.rate((*key, "top_digit"), rows["count"] == top, rows, source)


def edit_cells(source: Source) -> Iterator[Cell]:
    """Yield the scores of the whole mean by layer, and of each subspace. The first layer with those was chosen."""
    for place in PLACES:
        for layer, rows in source[f"whole_{place}"].groupby("layer"):
            yield from _scores((place, "whole", LAYER(layer)), rows, source)
        trained = pd.concat(by_suffix(source, f"subspaces_{place}_").values(), ignore_index=True)
        yield cell((place, "chosen", "layer"), "exact", trained["layer"].min(), source[f"search_{place}"])
        for prefix, edits in {(): trained, ("untrained",): source[f"untrained_subspaces_{place}"]}.items():
            for (name, layer, rank), rows in edits.groupby(["subspace", "layer", "rank"]):
                yield from _scores((*prefix, place, name, LAYER(layer), RANK(rank)), rows, source)


def geometry_cells(source: Source) -> Iterator[Cell]:
    """Yield where the test words' states lie in the plane of the first two principal components.

    The unit is the standard deviation along the first component.
    """
    for place, rows in by_suffix(source, "geometry_").items():
        for name in ("x_share", "y_share", "probe_x", "probe_y"):
            yield cell((place, "plane", name), "similarity", rows[name].iloc[0], rows)
        for axis in ("x", "y"):
            for n, some in rows.groupby("n"):
                yield averaged(
                    (place, "plane", LENGTH(n), axis), "count", some[axis] / (rows["x"].std() or 1), some, source
                )


def probe_cells(source: Source) -> Iterator[Cell]:
    """Yield the three measures of Garcia's account of the failure, for each setting."""
    for setting in PROBES:
        weights, _, form = setting.rpartition("_")
        rows, key = source[f"{weights}_probing_{form}".lstrip("_")], ("garcia", setting)
        errors = rows["reading"] - rows["count"]
        yield cell((*key, "layer"), "exact", rows["layer"].iloc[0], rows)
        yield cell((*key, "r2"), "r2", 1 - (errors**2).mean() / rows["count"].var(ddof=0), rows)
        yield shared.rate((*key, "rounded", "accuracy"), errors.abs() < 0.5, rows, source)
        yield shared.rate((*key, "refitted", "accuracy"), rows["refitted"] == rows["count"], rows, source)
        yield from (cell((*key, name), "similarity", rows[name].iloc[0], rows) for name in ("cosine", "random_cosine"))


def _edit_rows(panel: Panel, place: str) -> Iterator[list[str]]:
    for layer, _ in panel.along(place, "random", LAYER, RANK, "accuracy"):
        at = f"At {PLACES[place]}, layer {layer}:"
        yield from accuracy_row(panel, f"{at} the whole mean", place, "whole", LAYER(layer))
        for name, (label, *_) in SUBSPACES.items():
            for rank in panel.along(place, name, LAYER(layer), RANK, "accuracy"):
                yield from accuracy_row(panel, f"{at} {label}, rank {rank}", place, name, LAYER(layer), RANK(rank))
    for name in ("learned", "components"):
        for layer, rank in panel.along("untrained", place, name, LAYER, RANK, "top_digit"):
            value = with_interval(panel, "untrained", place, name, LAYER(layer), RANK(rank), "top_digit")
            label = f"At {PLACES[place]}, layer {layer} of untrained weights: {SUBSPACES[name][0]}, rank {rank}"
            yield [label, f"{value} % by the top digit", "", ""]


@panel_table("Measure", "Value (interval)", "Samples", "Mean probability")
def table(panel: Panel) -> Iterator[list[str]]:
    """Lay out the edits at each place, and then the probes."""
    for place in PLACES:
        yield from _edit_rows(panel, place)
    for setting, label in PROBES.items():
        key = "garcia", setting
        yield [f"A probe at the last token, {label}: R²", panel.text((*key, "r2"), ".3f"), "", ""]
        yield from accuracy_row(panel, "Its reading, rounded", *key, "rounded")
        yield from accuracy_row(panel, "Refitted output rows for the digits", *key, "refitted")
        cosine, by_chance = (panel.text((*key, name), ".3f") for name in ("cosine", "random_cosine"))
        yield ["Its greatest cosine with a digit's row", f"{cosine}; {by_chance} for a random direction", "", ""]


def _at_chosen_layer(panel: Panel, name: str, *prefix: str) -> tuple:
    return *prefix, "commas", name, LAYER(panel["commas", "chosen", "layer"])


def finding(panel: Panel) -> str:
    """Summarise one model's result."""
    whole, learned, random = (_at_chosen_layer(panel, name) for name in ("whole", "learned", "random"))
    ranks = panel.along(*learned, RANK, "accuracy")
    by_rank = ", ".join(f"{percent(panel, *learned, RANK(rank))} at rank {rank}" for rank in ranks)
    return (
        f"putting another count's mean state at every comma gives that count in {percent(panel, *whole)} of new "
        f"lists. Within a learned subspace, the share is {by_rank}. Within a random one of rank {ranks[-1]}, it is "
        f"{percent(panel, *random, RANK(ranks[-1]))}."
    )


def _plane(ax: Any, panel: Panel) -> None:
    x, y = (np.array(plots.measured(panel, ("commas", "plane", LENGTH, axis))[1]) for axis in ("x", "y"))
    ax.plot(x, y, color=plots.GREY, lw=0.8, zorder=1)
    points = ax.scatter(x, y, c=COUNTS, s=85, cmap=plots.SEQUENTIAL, zorder=2)
    for n, across, up in zip(COUNTS, x, y, strict=True):
        plots.write(ax, across, up, str(n), points.to_rgba(n), size=7)
    probe = np.array([panel["commas", "plane", f"probe_{axis}"] for axis in ("x", "y")])
    start = np.array([x.mean() - 0.9, y.max() - 0.7])  # Above the curve, whose ends are usually its highest points.
    tip = start + probe / (np.linalg.norm(probe) or 1)
    ax.annotate("", tip, start, arrowprops={"arrowstyle": "-|>", "color": plots.VERMILION, "lw": 1.5})
    ax.annotate("the probe's direction", tip, (0, 6), textcoords="offset points", ha="center", color=plots.VERMILION)
    ax.update_datalim([start, tip])
    shares = [f"{panel['commas', 'plane', f'{axis}_share']:.0%}" for axis in ("x", "y")]
    ax.set(xlabel=f"First component ({shares[0]} of the variance)", ylabel=f"Second component ({shares[1]})")
    ax.margins(0.1)
    plots.heading(ax, panel, f"the last comma's state for each count, at layer {panel['commas', 'chosen', 'layer']}")


def _by_rank(ax: Any, panel: Panel) -> None:
    whole = panel[(*_at_chosen_layer(panel, "whole"), "accuracy")]
    ax.axhline(whole, color="black", ls="--", lw=0.9, label="the whole state")
    for name, (label, colour, marker) in SUBSPACES.items():
        band(
            ax,
            panel,
            (*_at_chosen_layer(panel, name), RANK, "accuracy"),
            color=colour,
            marker=marker,
            ms=5,
            label=label,
        )
    untrained = (*_at_chosen_layer(panel, "learned", "untrained"), RANK, "top_digit")
    band(
        ax, panel, untrained, color=plots.PURPLE, marker="+", ms=7, label="learned, with untrained weights (top digit)"
    )
    plots.baseline(ax, shared.CHANCE, "a constant answer")
    ranks = panel.along(*(learned := _at_chosen_layer(panel, "learned")), RANK, "accuracy")
    ax.set(xlabel="Dimensions that are set", ylabel="Answers that follow, %", ylim=(-4, 104), xticks=ranks)
    ends = (f"{percent(panel, *learned, RANK(rank))} with {rank}" for rank in dict.fromkeys((ranks[0], ranks[-1])))
    plots.heading(ax, panel, f"setting the count at the commas works in {' and '.join(ends)} learned dimensions")


def _by_layer(ax: Any, panel: Panel) -> None:
    for (place, tokens), style in zip(PLACES.items(), ("--", "-"), strict=True):
        band(
            ax,
            panel,
            (place, "whole", LAYER, "accuracy"),
            color="black" if place == "commas" else plots.ORANGE,
            ls=style,
        )
        layers, values = plots.measured(panel, (place, "whole", LAYER, "accuracy"))
        best = int(np.argmax(values))
        ax.annotate(f"at {tokens}", (layers[best], values[best]), (-4, 4), textcoords="offset points", ha="right")
    plots.baseline(ax, shared.CHANCE, "a constant answer")
    ax.set(xlabel="Layer whose input is set", ylabel="Answers that follow, %", ylim=(-4, 112))
    ax.locator_params(axis="x", integer=True)
    plots.heading(ax, panel, "where the whole state sets the answer")


EXHIBITS = [
    shared.reading_format_3(
        Exhibit(
            "followup-use",
            "The form of the count in lists with commas. The mean state of one count, taken from other words, is put "
            "into a list that has another count, either whole or only within a subspace. A percentage says how often "
            "the model then answers with the count that was put in. The last rows repeat the probes of arXiv "
            "2605.03258. Layers count from 1.",
            {"followup-use": together(edit_cells, geometry_cells, probe_cells)},
            table=table,
            figure=plots.Chart(
                "Is the count one direction in the hidden state?",
                shared.model_rows(_plane, _by_rank, _by_layer, size=(3.2, 2.9)),
                shows=r"(?!garcia).*",
            ),
            finding=finding,
            retrained=r".*\.learned\..*",
        ),
        always_has=("commas", "chosen", "layer"),
    )
]
