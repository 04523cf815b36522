"""Controls on the writer."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from artifact.controls.present.probes import CONTROLS
from artifact.exhibits import means, style
from artifact.exhibits.cells import Cell, cell, or_none
from artifact.exhibits.exhibit import Exhibit, Panel, Source, Table, View, cell_table
from artifact.readings import Reading, derive, with_rivals
from artifact.routing import rules

PAYLOADS = {"words": "Words", "digits": "Digits", "split_words": "Words, tokenised as digits are"}


def readings(rows: pd.DataFrame, prefix: str = "") -> list[Reading]:
    return list(map(Reading.from_columns, rows[f"{prefix}value"], rows[f"{prefix}ties"]))


def structure_cells(source: Source) -> Iterator[Cell]:
    for row in source["structure"].itertuples() if "structure" in source else ():
        yield cell(f"n{row.n}.{row.payload}.tokens", "exact", row.tokens)
        yield cell(f"n{row.n}.{row.payload}.answer", "answer", Reading.from_columns(row.value, row.ties))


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
    for n, rows in source["whole_numbers"].groupby("n") if "whole_numbers" in source else ():
        wrong = Reading.from_columns(rows["wrong"].iloc[0], "").value
        yield cell(f"n{n}.wrong_answer", "answer", wrong)
        yield cell(f"n{n}.lock_in.layer", "exact", derive(lambda *d2, w=wrong: rules.lock_in(w, d2), *readings(rows)))
        yield from (cell(f"n{n}.L{row.layer}.margin", "logit", or_none(row.margin)) for row in rows.itertuples())


def whole_number_figure(view: View) -> Any:
    shown = [(panel, n) for panel in view.panels for n in panel.parts(0)]
    figure, axes = style.grid(len(shown), columns=2)
    for ax, (panel, n) in zip(axes, shown, strict=True):
        wrong, layer = panel[f"{n}.wrong_answer"], panel[f"{n}.lock_in.layer"]
        style.line(ax, view, panel, f"{n}.L#.margin", color=style.BLUE)
        ax.axhline(0, color="black", lw=0.6)
        if wrong is None:
            style.say(ax, "No wrong number at this length")
        elif layer is not None:
            ax.axvline(layer, ls="--", color=style.GREY, lw=0.9, label="lock-in")
        outcome = "" if wrong is None else f", answers {wrong}" + ", no lock-in" * (layer is None)
        ax.set(title=f"{panel.name}, n = {n[1:]}{outcome}", xlabel="Layer", ylabel="Wrong minus right log probability")
    return figure


def ablation_cells(source: Source) -> Iterator[Cell]:
    if "ablations" not in source:
        return
    delta, writers = source["ablations"].set_index("layer")["delta"], source["ablations"].query("writer")["layer"]
    writer, rank = next(iter(writers), None), Reading(None)
    if writer is not None and delta.notna().all():
        others = delta.drop(writer).sort_values(ascending=False).to_numpy()
        place = int((others > delta[writer]).sum())
        # Another rank is a near tie if a change of Δ within the window would give it.
        gaps = [(index + 1 + (index >= place), abs(other - delta[writer])) for index, other in enumerate(others)]
        rank = with_rivals(place + 1, [(other, gap) for other, gap in gaps if gap <= source.params.tie_window])
    yield cell("writer.layer", "exact", writer)
    yield cell("writer.rank", "digit", rank)
    yield from (cell(f"L{layer}.delta", "logit", or_none(value)) for layer, value in delta.items())


def ablation_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        (layers, deltas), writer = style.measured(panel, "L#.delta"), panel["writer.layer"]
        ax.bar(layers, deltas, color=[style.VERMILION if layer == writer else style.BLUE for layer in layers])
        style.overlay(ax, view, *style.curve(panel.expected, "L#.delta"))
        ax.axhline(0, color="black", lw=0.6)
        ranked = "no writer" if writer is None else f"the writer, L{writer}, ranks {panel.text('writer.rank')}"
        ax.set(
            title=f"{panel.name}\n{ranked}", xlabel="Layer whose MLP is zeroed", ylabel="Δ to the right count (logits)"
        )
        if panel["L1.delta"] is None:
            style.say(ax, "No margin: the two numbers begin with the same token")

    return style.each_panel(view, draw)


def commonest(*values: Any) -> Any:
    """The most frequent value that exists, and the least of those if several are."""
    found = sorted(value for value in values if value is not None)
    return max(found, key=found.count, default=None)


def prompt_cells(source: Source) -> Iterator[Cell]:
    for varied, rows in source["prompts"].groupby("varied", sort=False) if "prompts" in source else ():
        n, statistics = int(rows["count"].iloc[0]), source.params.statistics
        yield means.accuracy(f"{varied}.accuracy", rows, statistics)
        answers = [derive(lambda answer, n=n: None if answer == n else answer, each) for each in readings(rows)]
        for name, prefix, found in (("attractor", "", answers), ("writer", "lock_in_", readings(rows, "lock_in_"))):
            usual = derive(commonest, *found)
            yield cell(f"{varied}.{name}", "answer", usual)
            if usual.value is not None:
                scored = rows.assign(value=rows[f"{prefix}value"], ties=rows[f"{prefix}ties"], count=usual.value)
                yield means.accuracy(f"{varied}.{name}.share", scored, statistics)
            else:
                yield cell(f"{varied}.{name}.share", "accuracy", None)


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
