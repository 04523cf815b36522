"""The paper's tests, repeated on the wrong answer that a model settles on, over several lengths and words.

The paper analyses one prompt for each model. `control-failures` analyses several for each word's wrong answer, and
`control-count` asks whether a probe can read the count at the counts at which the model fails.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from artifact.base.near_ties import Reading
from artifact.papers.routing.controls.present.probes import CHANCE, IN_FP32, WEIGHTS
from artifact.papers.routing.params import NAMED_FORMATS
from artifact.papers.routing.present.attention import EPSILON, ListAttention, count_above, entropy, intruder_ratio
from artifact.papers.routing.present.lens import MECHANISM
from artifact.papers.routing.present.probe import NO_EMBEDDING
from artifact.papers.routing.present.writer import WRITER
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View, panel_table, per_seed
from artifact.study.keys import LAYER, LENGTH, Axis

LEFT_OUT = ("words", "counts")  # What the probe is scored on without having been fitted to it.
LOWEST = -0.5  # The figure cuts off R² here.
COLUMNS = {
    "Lock-in": "layer",
    "Written by": "label",
    "Entering": "entering",
    "Δ zeroed": "delta",
    "Writers": "writers",
    "Δ all writers": "joint_delta",
    "Δ other MLPs": "other_deltas",
    "Corrupted at": "corrupted_at",
    **{f"Push, {name}": f"{name}_push" for name in NAMED_FORMATS},
}
# The cells of a list of words, with their kinds. Those of CAUSES have values only for the first word with each answer.
LENS = {"layer": "exact", "label": "exact", "entering": "digit", "right": "exact"}
CAUSES = {
    **dict.fromkeys(["share", "delta", "joint_delta", "other_deltas", "share_when_right"], "logit"),
    **dict.fromkeys(["writers", "corrupted_at"], "exact"),
    **{f"{name}_{part}": kind for name in NAMED_FORMATS for part, kind in [("push", "logit"), ("answer", "answer")]},
}


def row_cells(source: Source, *tables: str) -> Iterator[Cell]:
    """Yield the cells of tables in which each row holds one cell, with its name and kind."""
    for row in chain.from_iterable(map(source.rows, tables)):
        yield replace(cell(row.name, row.kind, Reading.of(row)), seed=int(row.seed))


def failure_cells(source: Source) -> Iterator[Cell]:
    """Yield each prompt's answer and its analysis.

    Only a prompt that gets its word's usual wrong answer is analysed, and a near tie can decide that. Any other list of
    words therefore gets the same cells without values, so that two runs always have the same cells.
    """
    digits = {*filter(str.isdigit, source.params.routing.stimuli.symbols)}
    stored = [*row_cells(source, "failures", "intruders", "tokens")]
    keys = {measured.key for measured in stored}
    for measured in stored:
        yield measured
        *prompt, quantity = measured.key
        if quantity == "answer" and prompt[0] not in digits:
            for part, kind in (LENS | CAUSES).items():
                if (*prompt, part) not in keys:
                    yield Cell((*prompt, part), None, kind, seed=measured.seed, rows=measured.rows)


def attention_cells(source: Source) -> Iterator[Cell]:
    """Yield stricter versions of the paper's two measures of attention.

    A layer over-attends the intruder only beyond what it gives to the same position of a plain list. The entropy is
    that of single heads, weighted by their attention to the list. Table 2 averages the heads first, and counts a head
    that ignores the list as much as any other, and either of those can hide a collapse.
    """
    p1, p2 = ListAttention(source, "p1"), ListAttention(source, "p2")
    excess = intruder_ratio(p2.by_mass, source) / np.maximum(intruder_ratio(p1.by_mass, source), 1)
    count = count_above(excess, source.params.routing.reading.over_attended, source.params.tolerances.ratio.within)
    yield cell("over_attended_layers", "exact", count, source["attention"])
    head_entropy = np.average(entropy(p1.by_head), weights=p1.weights.sum(axis=-1) + EPSILON)
    yield cell("head_entropy", "attention", head_entropy, p1.rows)


def held_cells(source: Source) -> Iterator[Cell]:
    """Yield the range of counts that was probed, and the probe's R² on held-out words and counts."""
    yield from row_cells(source, "mixed")
    for row in source.rows("held"):
        yield replace(cell((row.weights, row.left_out, LAYER(row.layer), "r2"), "r2", row.r2, row), seed=int(row.seed))


def draw_held(ax: Any, _view: View, panel: Panel, left_out: str) -> None:
    """Draw the R² on held-out words or counts in each layer, with trained and with random weights."""
    best = {}
    for weights, look in WEIGHTS.items():
        layers, r2 = plots.measured(panel, (weights, left_out, LAYER, "r2"))
        ax.plot(layers, np.maximum(r2, LOWEST), **look)
        if cut := [layer for layer, score in zip(layers, r2, strict=True) if score < LOWEST]:
            ax.plot(cut, [LOWEST - 0.07] * len(cut), "v", color="black", label=f"below {plots.span([LOWEST], 'g')}")
        best[weights] = plots.span([max(plots.finite(r2), default=None)])
    plots.baseline(ax, 0, CHANCE)
    tested = f"counts {panel['first_count']} to {panel['last_count']}, scored on held-out {left_out}"
    plots.heading(ax, panel, tested, f"best R²: {best['trained']} trained, {best['untrained']} random")
    ax.set(xlabel="Layer", ylabel="Probe R²", ylim=(LOWEST - 0.13, 1.07))
    ax.locator_params(axis="x", integer=True)


@panel_table("Word", "n", "Answer", *COLUMNS)
def failure_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out a row for each word and length, with dashes where the prompt was not analysed or not ablated."""
    values = panel.measured
    for word, n in panel.along(Axis("word"), LENGTH, "answer"):
        analysed, ablated = (values.get((word, LENGTH(n), part)) is not None for part in ("right", "delta"))
        shown = [*(LENS if analysed else ()), *(CAUSES if ablated else ())]
        texts = (panel.text((word, LENGTH(n), part), ".3g") if part in shown else "–" for part in COLUMNS.values())
        yield [word, str(n), panel.text((word, LENGTH(n), "answer"), ".3g"), *texts]


EXHIBITS = [
    Exhibit(
        "control-failures",
        "The paper's analysis of the wrong answer, repeated over several list lengths n and repeated words. Each word "
        "is analysed for its own usual wrong answer, and MLPs are ablated on the first word that gets each answer. The "
        "logit lens is read at the first token in which that answer differs from the right count. Δ is how many logits "
        "the right count gains when an MLP is zeroed, and a push is what the lock-in layer's MLP adds to the wrong "
        "answer's lead. The column “Writers” counts that MLP and all that add at least half as much." + WRITER,
        {"controls-failures": failure_cells, MECHANISM: per_seed("setup", attention_cells)},
        table=failure_table,
        sequential=r".*(\.label|_push|delta|deltas|\.writers|\.share\w*|_at)",
        seeds=lambda profile: profile.seeds[:1],
    ),
    Exhibit(
        "control-count",
        "A linear probe for how often a word occurs in lists that all have the same length, with another word in the "
        "remaining places. The counts are those at which the model settles on a wrong answer, if it does. On the left, "
        "the probe is scored on a word that it was not fitted to. On the right, it is fitted to one word and scored on "
        "a count that was left out. Only a score above that of random weights shows something that the model has "
        "learned." + NO_EMBEDDING + IN_FP32,
        {"controls-failures": held_cells},
        figure=plots.Chart(
            "Does a probe read the count better from the trained model than from random weights?",
            plots.panel_figure(draw_held, lambda _: LEFT_OUT, columns=2, size=(3.6, 2.5)),
            shows=r"(first|last)_count|.*\.L[1-9]\d*\.r2",
        ),
        featured=True,
        seeds=lambda profile: profile.seeds[:1],
    ),
]
