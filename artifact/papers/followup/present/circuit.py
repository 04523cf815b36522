"""followup-circuit: the heads that count a list with commas, and the place at which a list with spaces goes wrong."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd

from artifact.papers.followup.params import COUNTS, FORMATS
from artifact.papers.followup.present import heads, shared
from artifact.papers.followup.present.shared import (
    accuracy,
    accuracy_row,
    band,
    bounds,
    is_right,
    percent,
    scores,
    with_interval,
)
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, panel_table, together
from artifact.study.keys import LAYER, LENGTH

SETTINGS = {"first": "First wording", "bare": "Routing paper's prompt"}
MOVES = {
    "commas": "each item gets the state of the comma before it",
    "items": "each item gets its own state from the list with commas",
    "reverse": "each comma gets the state of an item with spaces",
}
HEAD_PATCHES = {
    "builders": "the builders' output from the list with commas",
    "random_builders": "that of random heads in their layers",
    "readers": "the readers' output from the list with commas",
    "random_readers": "that of random heads in their layers",
}
DIAGNOSES = {
    "running count": "the running count is wrong, and the later layers work",
    "late MLP": "a late MLP overwrites the right answer",
    "undecided": "the tests do not locate the failure",
    "no failure": "no list is wrong with spaces and right with commas",
}


def _failing(source: Source, setting: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows about a word and count that are wrong with spaces and right with commas."""
    failing = source[f"transplants_{setting}"][["word", "count"]].drop_duplicates()
    return rows.merge(failing)


def reading_cells(source: Source) -> Iterator[Cell]:
    """Yield the model's own accuracy, and how well the running count is read from each format's marks."""
    for setting in SETTINGS:
        for form in FORMATS:
            yield from scores((setting, form), source[f"unedited_{setting}"].query("format == @form"), source)
            rows, key = source[f"readings_{setting}_{form}"], (setting, form, "read")
            yield cell((*key, "layer"), "exact", rows["layer"].iloc[0], source[f"search_{form}"])
            yield from scores(key, rows, source)
            yield from (
                shared.mean_answer((*key, LENGTH(n), "answer"), some, source) for n, some in rows.groupby("count")
            )
            if f"transplants_{setting}" in source:
                yield from scores((*key, "failing"), _failing(source, setting, rows), source)
    for form in FORMATS:
        for layer, rows in source[f"search_{form}"].groupby("layer"):
            yield accuracy(("validation", form, "read", LAYER(layer), "accuracy"), rows, source)


def patch_cells(source: Source) -> Iterator[Cell]:
    """Yield the accuracy on the failing lists after each patch, and after zeroing each late MLP."""
    for setting in (setting for setting in SETTINGS if f"transplants_{setting}" in source):
        for (move, layer), rows in source[f"transplants_{setting}"].groupby(["move", "layer"]):
            yield from scores((setting, "transplant", move, LAYER(layer)), rows, source)
        if f"head_patches_{setting}" in source:
            for name, rows in source[f"head_patches_{setting}"].groupby("set"):
                yield from scores((setting, name), rows, source)
        before = source[f"unedited_{setting}"][["word", "count", "format", "value"]].rename(columns={"value": "before"})
        for (form, layer), rows in source[f"mlps_{setting}"].merge(before).groupby(["format", "layer"]):
            key = setting, "mlp", form, LAYER(layer)
            yield from scores(key, rows, source)
            yield shared.rate((*key, "changed"), rows["value"] != rows["before"], rows, source)


def diagnosis_cells(source: Source) -> Iterator[Cell]:
    """Yield where the failure lies. "Most" and "few" mean that the whole interval is above or below a half.

    It is in a late MLP if zeroing one fixes most failing lists. It is in the running count if, at the failing counts,
    most of the commas' states are read correctly and few of the items' are.
    """
    half = 100 * source.params.claims.does_task
    for setting in SETTINGS:
        diagnosis, rows = "no failure", source[f"unedited_{setting}"]
        if f"transplants_{setting}" in source:
            ablated = source[f"mlps_{setting}"].query("format == 'spaces'")
            fixed = max(bounds(accuracy((), some, source))[0] for _, some in ablated.groupby("layer"))
            read = {form: _failing(source, setting, source[f"readings_{setting}_{form}"]) for form in FORMATS}
            commas, spaces = (bounds(accuracy((), read[form], source)) for form in ("commas", "spaces"))
            in_the_count = commas[0] > half > spaces[1]
            diagnosis = "late MLP" if fixed > half else "running count" if in_the_count else "undecided"
            rows = rows[~is_right(rows)]
        yield cell((setting, "diagnosis"), "exact", diagnosis, rows)


def _failure_rows(panel: Panel, setting: str) -> Iterator[list[str]]:
    yield [f"{SETTINGS[setting]}: the diagnosis", DIAGNOSES[panel[setting, "diagnosis"]], "", ""]
    for form, marks in (("commas", "commas"), ("spaces", "items with spaces")):
        yield from accuracy_row(panel, f"Right answers with {form}", setting, form)
        at = f"Running counts read correctly from {marks}, at layer {panel[setting, form, 'read', 'layer']}"
        yield from accuracy_row(panel, at, setting, form, "read")
        yield from accuracy_row(panel, "The same, for the failing lists' counts", setting, form, "read", "failing")
    layers = sorted({panel[setting, form, "read", "layer"] for form in FORMATS})
    for layer, (move, label) in product(layers, MOVES.items()):
        yield from accuracy_row(panel, f"Right if {label}, at layer {layer}", setting, "transplant", move, LAYER(layer))
    for name, label in HEAD_PATCHES.items():
        yield from accuracy_row(panel, f"Right with {label}", setting, name)
    for late in panel.along(setting, "mlp", "spaces", LAYER, "accuracy"):
        changed = (with_interval(panel, setting, "mlp", form, LAYER(late), "changed") for form in ("spaces", "commas"))
        label = "Right without the MLP of layer {}, which changes {} % of these answers and {} % with commas"
        yield from accuracy_row(panel, label.format(late, *changed), setting, "mlp", "spaces", LAYER(late))


@panel_table("Measure", "Value (interval)", "Samples", "Mean probability")
def table(panel: Panel) -> Iterator[list[str]]:
    """Lay out the heads, and then the tests of the failure in each setting."""
    yield from heads.table_rows(panel)
    for setting in SETTINGS:
        yield from _failure_rows(panel, setting)


def finding(panel: Panel) -> str:
    """Summarise one model's result."""
    return (
        f"{DIAGNOSES[panel['first', 'diagnosis']]}. Copied into a list with spaces, a comma's state gives its running "
        f"count in {percent(panel, 'first', 'commas', 'read')} of trials, and the state of an item from a list with "
        f"spaces does so in {percent(panel, 'first', 'spaces', 'read')}."
    )


def _running_count(ax: Any, panel: Panel) -> None:
    ax.plot(COUNTS, COUNTS, color="black", ls=":", lw=0.9, zorder=3, label="the right count")
    for form, colour, label in (
        ("commas", plots.BLUE, "a comma"),
        ("spaces", plots.VERMILION, "an item, in a list with spaces"),
    ):
        band(ax, panel, ("first", form, "read", LENGTH, "answer"), color=colour, label=f"read from {label}")
    ax.set(xlabel="True count at the token", ylabel="Mean count that is read from it", xticks=COUNTS)
    right = (percent(panel, "first", form, "read") for form in FORMATS)
    plots.heading(ax, panel, "the running count is right at {} of commas and {} of items".format(*right))


def _transplants(ax: Any, panel: Panel) -> None:
    plots.heading(ax, panel, "failing lists with spaces, patched from the same list with commas")
    if panel["first", "diagnosis"] == "no failure":
        plots.say(ax, plots.sentence(DIAGNOSES["no failure"]) + ".")
        return
    for edit, colour, marker, label in (
        (("transplant", "commas"), plots.GREEN, "o", "items get the commas' states"),
        (("transplant", "items"), plots.GREY, "o", "control: items get the items' states"),
        (("mlp", "spaces"), plots.PURPLE, "s", "no patch, but one MLP is zeroed"),
    ):
        band(ax, panel, ("first", *edit, LAYER, "accuracy"), color=colour, marker=marker, label=label)
    ax.set(xlabel="Layer", ylabel="Lists that are fixed, %", ylim=(-4, 104))
    ax.locator_params(axis="x", integer=True)


EXHIBITS = [
    shared.reading_format_3(
        Exhibit(
            "followup-circuit",
            "The heads that count a list with commas, and tests of where a list with spaces goes wrong. A share of 1 "
            "means that a patch moves the log odds all the way from one list's count to the other's. A mark is a "
            "comma, or with spaces an item after the first. Its running count is read by copying its state onto the "
            "items of another list. The later patches use lists that are wrong with spaces and right with commas. "
            "Layers count from 1, and heads from 0.",
            {
                "followup-circuit": together(
                    heads.head_cells, heads.judged_cells, reading_cells, patch_cells, diagnosis_cells
                )
            },
            table=table,
            figure=plots.Chart(
                "Where does counting break when a list has no commas?",
                shared.model_rows(_running_count, _transplants, heads.draw, size=(3.2, 2.9)),
                shows=r"(head\d+|commas_heads|plain\.chosen|first)\..*",
            ),
            featured=True,
            finding=finding,
        ),
        always_has=("first", "diagnosis"),
    )
]
