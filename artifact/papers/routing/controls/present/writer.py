"""Four controls on the writer, the layer at which the paper finds that the wrong answer is written.

They ask whether digits behave differently only because of their tokenisation, whether the lock-in remains when the
lens scores whole numbers, whether zeroing the writer's MLP does more than zeroing any other, and whether the wrong
answer and the writer stay the same over many prompts.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import multimode
from typing import Any

import pandas as pd

from artifact.base.near_ties import Reading, boolean_reading, to_text, with_ties
from artifact.papers.routing import rules
from artifact.papers.routing.present.attention import count_true
from artifact.papers.routing.present.lens import LOCK_IN, WRONG_ANSWER, measured_ties
from artifact.papers.routing.present.writer import LOCK_IN_LABEL, WRITER
from artifact.study import means, plots
from artifact.study.cells import Cell, cell, or_none, read_at
from artifact.study.exhibit import Exhibit, Panel, Source, View, cell_table, panel_table
from artifact.study.experiment import CONTROLS
from artifact.study.keys import LAYER, LENGTH, Key

PAYLOADS = {"words": "Words", "digits": "Digits", "split_words": "Words, tokenised as digits are"}


def readings(rows: pd.DataFrame, prefix: str = "") -> list[Reading]:
    """Return the reading that each row stores in the columns with this prefix."""
    return [Reading.of(row, prefix) for row in rows.itertuples()]


def structure_cells(source: Source) -> Iterator[Cell]:
    """Yield the number of tokens in each kind of list at each length, and the model's answer."""
    for row in source.rows("structure"):
        yield cell((LENGTH(row.n), row.payload, "tokens"), "exact", row.tokens, row)
        yield cell((LENGTH(row.n), row.payload, "answer"), "answer", Reading.of(row))


@panel_table("n", "List", "Tokens", "Answer")
def structure_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out a row for each length and kind of list."""
    for n, (payload, label) in product(panel.along(LENGTH, "words", "answer"), PAYLOADS.items()):
        yield [str(n), label, *(panel.text((LENGTH(n), payload, part)) for part in ("tokens", "answer"))]


def whole_number_cells(source: Source) -> Iterator[Cell]:
    """At each length, yield the wrong answer, its lock-in and its margin by layer, scoring whole numbers."""

    def cells_at(n: int, table: pd.DataFrame, wrong: int | None) -> Iterator[Cell]:
        rows = table[table["wrong"] == to_text(wrong)]
        yield cell((LENGTH(n), "lock_in", "layer"), "exact", rules.lock_in(wrong, readings(rows)))
        for row in rows.itertuples():
            yield cell((LENGTH(n), LAYER(row.layer), "margin"), "logit", or_none(row.margin), row)

    if "whole_numbers" in source:
        for n, table in source["whole_numbers"].groupby("n"):
            wrong = readings(table[:1], "answer_")[0]
            yield (picker := cell((LENGTH(n), "wrong_answer"), "answer", wrong))
            yield from read_at(f"control-whole-number/{picker.name}", wrong, partial(cells_at, n, table))


def draw_whole_numbers(ax: Any, view: View, panel: Panel, n: int) -> None:
    """Draw the margin by layer for the list of length n."""
    wrong, layer = panel[LENGTH(n), "wrong_answer"], panel[LENGTH(n), "lock_in", "layer"]
    plots.line(ax, view, panel, (LENGTH(n), LAYER, "margin"), color=plots.BLUE)
    plots.baseline(ax, 0, "both numbers equally likely")
    if wrong is None:
        outcome = "no wrong number at this length"
    elif layer is None:
        outcome = f"the answer {wrong} does not lock in, as it is not on top in the last layer"
    else:
        outcome = f"the answer {wrong} locks in at layer {layer}"
        ax.axvline(layer, ls="--", color=plots.GREY, lw=0.9, label=LOCK_IN_LABEL)
    plots.heading(ax, panel, f"{n} words: {outcome}")
    ax.set(xlabel="Layer", ylabel="Wrong answer minus right count\n(log probability)")


def rank(delta: pd.Series, layer: int | None, tie_window: float) -> Reading:
    """Return a layer's rank by Δ, from 1. Another rank is a near tie if a change of Δ within the window gives it."""
    if layer is None or delta.isna().any():
        return Reading(None)
    leads = (delta.drop(layer) - delta[layer]).tolist()
    return count_true((boolean_reading(lead > 0, abs(lead), tie_window) for lead in leads), start=1)


def ablation_cells(source: Source) -> Iterator[Cell]:
    """Yield how far zeroing each MLP moves the margin to the right count (Δ), and the writer's rank by that."""

    def cells_at(wrong: int | None) -> Iterator[Cell]:
        rows = table[table["wrong"] == to_text(wrong)]
        rank_of = partial(rank, rows.set_index("layer")["delta"], tie_window=source.params.tie_window)
        writer = readings(rows[:1], "writer_")[0]
        yield cell(("writer", "layer"), "exact", writer)
        yield from read_at(LOCK_IN, writer, lambda layer: [cell(("writer", "rank"), "digit", rank_of(layer), rows)])
        yield from (cell((LAYER(row.layer), "delta"), "logit", or_none(row.delta), row) for row in rows.itertuples())

    if "ablations" in source:
        table = source["ablations"]
        wrong = rules.wrong_answer(readings(table[:1], "answer_")[0], int(table["n"].iloc[0]))
        yield from read_at(WRONG_ANSWER, measured_ties(wrong, table["wrong"]), cells_at)


def draw_ablations(ax: Any, view: View, panel: Panel) -> None:
    """Draw a bar for each layer's Δ, with the writer's in another colour."""
    layers, deltas = plots.measured(panel, (LAYER, "delta"))
    writer = panel["writer", "layer"]
    ax.bar(layers, deltas, color=[plots.VERMILION if layer == writer else plots.BLUE for layer in layers])
    plots.overlay(ax, view, *plots.expected(panel, (LAYER, "delta")))
    ax.axhline(0, color="black", lw=0.6)
    plots.explain_colour(ax, plots.VERMILION, "the writer's MLP")
    plots.explain_colour(ax, plots.BLUE, "any other MLP (control)")
    if not plots.finite(deltas):
        outcome = "no logits to compare, because both numbers begin with the same token"
    elif writer is None:
        outcome = "no wrong answer locks in, so there is no writer"
    else:
        outcome = f"the writer, layer {writer}, ranks {panel.text(('writer', 'rank'))} of {len(layers)}"
    plots.heading(ax, panel, outcome)
    ax.set(xlabel="Layer whose MLP is zeroed", ylabel="Gain of the right count\non the wrong answer (logits)")
    ax.locator_params(axis="x", integer=True)


def commonest(results: list[Reading]) -> Reading:
    """Return the most frequent value other than None, or the smallest of them if several are equally frequent.

    Another value is a near tie if it would win when every near tie up to some gap is resolved in its favour. A reading
    that cannot take that value then takes its least frequent option. The smallest such gap is the gap of the tie.
    """

    def mode(values: list[Any]) -> Any:
        return min(multimode(value for value in values if value is not None), default=None)

    def wins(value: Any, widest: float) -> bool:
        choices = [[option for option, gap in result.options.items() if gap <= widest] for result in results]
        chosen: list[Any] = []
        for options in sorted(choices, key=len):
            rarest = min(options, key=lambda option: 0 if option is None else chosen.count(option))
            chosen.append(value if value in options else rarest)
        return mode(chosen) == value

    gaps = sorted({gap for result in results for gap in result.ties.values()})
    rivals = []
    for value in dict.fromkeys(value for result in results for value in result.options):
        # A wider gap can only help a value, so bisection finds the smallest one at which it wins.
        index = bisect_left(gaps, True, key=partial(wins, value))
        rivals += [(value, gap) for gap in gaps[index : index + 1]]
    return with_ties(mode([result.value for result in results]), rivals)


def prompt_cells(source: Source) -> Iterator[Cell]:
    """Over each set of prompts, yield the accuracy, the commonest wrong answer and lock-in, and how common they are."""

    def share(key: Key, rows: pd.DataFrame, prefix: str, usual: Any) -> list[Cell]:
        if usual is None:
            return [cell(key, "accuracy", None, rows)]
        scored = rows.assign(value=rows[f"{prefix}value"], ties=rows[f"{prefix}ties"], count=usual)
        return [means.accuracy(key, scored, source)]

    if "prompts" not in source:
        return
    for varied, rows in source["prompts"].groupby("varied", sort=False):
        yield means.accuracy((varied, "accuracy"), rows, source)
        answers = [rules.wrong_answer(answer, int(rows["count"].iloc[0])) for answer in readings(rows)]
        for name, prefix, results in (("attractor", "", answers), ("writer", "lock_in_", readings(rows, "lock_in_"))):
            usual = commonest(results)
            yield (picker := cell((varied, name), "answer", usual, rows))
            share_at = partial(share, (varied, name, "share"), rows, prefix)
            yield from read_at(f"control-prompts/{picker.name}", usual, share_at)


EXHIBITS = [
    Exhibit(
        "control-digits",
        "The paper finds that repeated digits do not get the wrong answer that repeated words get. But a list of "
        "digits can also be split into more tokens. The third list separates the two causes: it has words, but is "
        "tokenised like the digits.",
        {CONTROLS: structure_cells},
        table=structure_table,
    ),
    Exhibit(
        "control-whole-number",
        "The paper's logit lens looks at one token, so it cannot tell 1 from 10, or 10 from 12, if the tokenizer "
        "splits numbers into digits. Here the lens scores all the tokens of each number, on lists of one repeated "
        "word." + WRITER,
        {CONTROLS: whole_number_cells},
        figure=plots.Chart(
            "Does the wrong answer still lock in when the logit lens scores whole numbers?",
            plots.panel_figure(
                draw_whole_numbers, lambda panel: panel.along(LENGTH, "wrong_answer"), columns=2, size=(3.6, 2.7)
            ),
        ),
    ),
    Exhibit(
        "control-ablation",
        "The paper ablates only the writer's MLP. Here the output of each MLP is set to zero in turn, on a list of one "
        "repeated word. A bar above zero means that this helps the right count against the wrong answer, and the MLP "
        "with the highest bar ranks first." + WRITER,
        {CONTROLS: ablation_cells},
        figure=plots.Chart(
            "Does zeroing the writer's MLP help more than zeroing any other?", plots.panel_figure(draw_ablations)
        ),
    ),
    Exhibit(
        "control-prompts",
        "Whether the failure depends on the exact prompt. We vary the repeated word and the wording, and also the date "
        "if the chat template prints one. The table gives the accuracy, the most common wrong answer (attractor), the "
        "most common writer, and the percentage of prompts that have each." + WRITER,
        {CONTROLS: prompt_cells},
        table=cell_table,
    ),
]
