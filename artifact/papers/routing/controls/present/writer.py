"""Controls on the writer."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from artifact.base.near_ties import Reading, boolean_reading, fold, to_text, with_ties
from artifact.papers.routing import rules
from artifact.papers.routing.controls.present.probes import CONTROLS
from artifact.papers.routing.present.lens import LOCK_IN, WRONG_ANSWER, measured_ties
from artifact.study import means, plots
from artifact.study.cells import Cell, cell, or_none, read_at
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, cell_table

PAYLOADS = {"words": "Words", "digits": "Digits", "split_words": "Words, tokenised as digits are"}


def readings(rows: pd.DataFrame, prefix: str = "") -> list[Reading]:
    return [Reading.of(row, prefix) for row in rows.itertuples()]


def structure_cells(source: Source) -> Iterator[Cell]:
    for row in source["structure"].itertuples() if "structure" in source else ():
        yield cell(f"n{row.n}.{row.payload}.tokens", "exact", Reading(row.tokens).from_rows(row.row))
        yield cell(f"n{row.n}.{row.payload}.answer", "answer", Reading.of(row))


def structure_table(view: View) -> Table:
    return view.table(
        ["n", "List", "Tokens", "Answer"],
        lambda panel: (
            [n[1:], label, panel.text(f"{n}.{name}.tokens"), panel.text(f"{n}.{name}.answer")]
            for n in panel.parts(0)
            for name, label in PAYLOADS.items()
        ),
    )


def whole_number_cells(source: Source) -> Iterator[Cell]:
    def cells_at(n: int, table: pd.DataFrame, wrong: int | None) -> Iterator[Cell]:
        rows = table[table["wrong"] == to_text(wrong)]
        yield cell(f"n{n}.lock_in.layer", "exact", rules.lock_in(wrong, readings(rows)))
        yield from (
            cell(f"n{n}.L{row.layer}.margin", "logit", Reading(or_none(row.margin)).from_rows(row.row))
            for row in rows.itertuples()
        )

    for n, table in source["whole_numbers"].groupby("n") if "whole_numbers" in source else ():
        wrong = readings(table[:1], "answer_")[0]
        yield cell(f"n{n}.wrong_answer", "answer", wrong)
        yield from read_at(f"control-whole-number/n{n}.wrong_answer", wrong, partial(cells_at, n, table))


def whole_number_figure(view: View) -> Any:
    shown = [(panel, n) for panel in view.panels for n in panel.parts(0)]
    figure, axes = plots.grid(len(shown), columns=2)
    for ax, (panel, n) in zip(axes, shown, strict=True):
        wrong, layer = panel[f"{n}.wrong_answer"], panel[f"{n}.lock_in.layer"]
        plots.line(ax, view, panel, f"{n}.L#.margin", color=plots.BLUE)
        ax.axhline(0, color="black", lw=0.6)
        if wrong is None:
            plots.say(ax, "No wrong number at this length")
        elif layer is not None:
            ax.axvline(layer, ls="--", color=plots.GREY, lw=0.9, label="lock-in")
        outcome = "" if wrong is None else f", answers {wrong}"
        if wrong is not None and layer is None:
            outcome += ", no lock-in"
        ax.set(title=f"{panel.name}, n = {n[1:]}{outcome}", xlabel="Layer", ylabel="Wrong minus right log probability")
    return figure


def rank(delta: pd.Series, layer: int | None, tie_window: float) -> Reading:
    """Return a layer's rank by Δ. Another rank is a near tie if a change of Δ within the window would give it."""
    if layer is None or delta.isna().any():
        return Reading(None)
    others = delta.drop(layer).tolist()
    above = {
        index: boolean_reading(other > delta[layer], abs(other - delta[layer]), tie_window)
        for index, other in enumerate(others)
    }
    return fold(lambda place, _, is_above: place + int(is_above), 1, above)


def ablation_cells(source: Source) -> Iterator[Cell]:
    if "ablations" not in source:
        return
    table, window = source["ablations"], source.params.tie_window

    def cells_at(wrong: int | None) -> Iterator[Cell]:
        rows = table[table["wrong"] == to_text(wrong)]
        delta, writer = rows.set_index("layer")["delta"], readings(rows[:1], "writer_")[0]
        yield cell("writer.layer", "exact", writer)
        yield from read_at(
            LOCK_IN, writer, lambda layer: [cell("writer.rank", "digit", rank(delta, layer, window), rows)]
        )
        yield from (
            cell(f"L{row.layer}.delta", "logit", Reading(or_none(row.delta)).from_rows(row.row))
            for row in rows.itertuples()
        )

    wrong = rules.wrong_answer(readings(table[:1], "answer_")[0], int(table["n"].iloc[0]))
    yield from read_at(WRONG_ANSWER, measured_ties(wrong, table["wrong"]), cells_at)


def ablation_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        (layers, deltas), writer = plots.measured(panel, "L#.delta"), panel["writer.layer"]
        ax.bar(layers, deltas, color=[plots.VERMILION if layer == writer else plots.BLUE for layer in layers])
        plots.overlay(ax, view, *plots.expected(panel, "L#.delta"))
        ax.axhline(0, color="black", lw=0.6)
        ranked = "no writer" if writer is None else f"the writer, L{writer}, ranks {panel.text('writer.rank')}"
        ax.set(
            title=f"{panel.name}\n{ranked}", xlabel="Layer whose MLP is zeroed", ylabel="Δ to the right count (logits)"
        )
        if panel["L1.delta"] is None:
            plots.say(ax, "No margin: the two numbers begin with the same token")

    return plots.each_panel(view, draw)


def commonest(found: list[Reading]) -> Reading:
    """Return the most frequent value that exists, and the least of those if several are.

    A value is a rival if it wins once every tie up to some gap falls its way, or else away from the leaders.
    """

    def mode(values: list[Any]) -> Any:
        present = sorted(value for value in values if value is not None)
        return max(present, key=present.count, default=None)

    def favouring(value: Any, most: float) -> Any:
        choices = [[option for option, gap in each.options.items() if gap <= most] for each in found]
        chosen: list[Any] = []
        for options in sorted(choices, key=len):
            chosen.append(
                value if value in options else min(options, key=lambda o: 0 if o is None else chosen.count(o))
            )
        return mode(chosen)

    values = dict.fromkeys(value for each in found for value in each.options)
    gaps = sorted({gap for each in found for gap in each.ties.values()})
    rivals = []
    for value in values:
        # More ties can only help a value, so the least gap that does is found by halving.
        index = bisect_left(gaps, True, key=lambda gap, value=value: favouring(value, gap) == value)  # type: ignore[misc]
        rivals += [(value, gap) for gap in gaps[index : index + 1]]
    return with_ties(mode([each.value for each in found]), rivals)


def prompt_cells(source: Source) -> Iterator[Cell]:
    def share(name: str, rows: pd.DataFrame, prefix: str, usual: Any) -> list[Cell]:
        if usual is None:
            return [cell(name, "accuracy", None, rows)]
        scored = rows.assign(value=rows[f"{prefix}value"], ties=rows[f"{prefix}ties"], count=usual)
        return [means.accuracy(name, scored, source.params.statistics)]

    for varied, rows in source["prompts"].groupby("varied", sort=False) if "prompts" in source else ():
        yield means.accuracy(f"{varied}.accuracy", rows, source.params.statistics)
        answers = [rules.wrong_answer(each, int(rows["count"].iloc[0])) for each in readings(rows)]
        for name, prefix, found in (("attractor", "", answers), ("writer", "lock_in_", readings(rows, "lock_in_"))):
            usual, named = commonest(found), f"{varied}.{name}"
            yield cell(named, "answer", usual, rows)
            yield from read_at(f"control-prompts/{named}", usual, partial(share, f"{named}.share", rows, prefix))


EXHIBITS = [
    Exhibit(
        "control-digits",
        "Digits differ from words in kind and in token structure. The third list has the kind of one and the "
        "structure of the other.",
        {CONTROLS: structure_cells},
        table=structure_table,
    ),
    Exhibit(
        "control-whole-number",
        "The lens scoring whole numbers of several tokens, which tells 1 from 10 and 10 from 12.",
        {CONTROLS: whole_number_cells},
        figure=whole_number_figure,
    ),
    Exhibit(
        "control-ablation",
        "Each MLP zeroed in turn, and the writer's rank by how far that moves the margin to the right count.",
        {CONTROLS: ablation_cells},
        figure=ablation_figure,
    ),
    Exhibit(
        "control-prompts",
        "Over many words and wordings, and over dates where the template prints one: accuracy, the commonest wrong "
        "answer and lock-in layer, and the share of prompts (%) that have them.",
        {CONTROLS: prompt_cells},
        table=cell_table,
    ),
]
