"""The paper's tests, repeated on the wrong answer that a model settles on, over several lengths and words.

The paper analyses one prompt for each model. `control-failures` analyses several for each word's wrong answer, and
`control-count` asks whether a probe can read the count at the counts at which the model fails.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, product
from typing import Any

import numpy as np

from artifact.base.near_ties import Reading
from artifact.papers.routing.controls.present.probes import IN_FP32, WEIGHTS
from artifact.papers.routing.params import NAMED_FORMATS
from artifact.papers.routing.present.attention import EPSILON, ListAttention, count_above, entropy, intruder_ratio
from artifact.papers.routing.present.lens import MECHANISM
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View, panel_table, per_seed
from artifact.study.keys import LAYER, LENGTH, Axis

LEFT_OUT = {"words": "-", "counts": ":"}  # What the probe was not fitted on, and the style of its line.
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


def draw_held(ax: Any, _view: View, panel: Panel) -> None:
    """Draw the held-out R² in each layer after the embedding, with trained and with random weights."""
    for (weights, look), (left_out, line) in product(WEIGHTS.items(), LEFT_OUT.items()):
        layers, r2 = plots.measured(panel, (weights, left_out, LAYER, "r2"))
        ax.plot(layers[1:], np.maximum(r2[1:], LOWEST), line, label=f"{weights} weights, new {left_out}", **look)
    ax.set(xlabel="Layer", ylabel=f"Probe R², cut at {LOWEST:g}", ylim=(LOWEST - 0.05, 1.05))
    ax.locator_params(axis="x", integer=True)
    ax.set_title(f"{panel.name}, counts {panel['first_count']} to {panel['last_count']}")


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
        "The wrong answer that a model settles on, over lengths, words and digits. Each word is analysed for its own "
        "wrong answer, and the first word with each answer is ablated. The lens looks at the token where "
        "that number parts from the right one. Δ is how far zeroing an MLP moves the output to the right count, "
        "and a push is what the lock-in's MLP adds to the wrong answer's lead, both in logits. The writers are that "
        "MLP and all that add at least half as much.",
        {"controls-failures": failure_cells, MECHANISM: per_seed("setup", attention_cells)},
        table=failure_table,
        sequential=r".*(\.label|_push|delta|deltas|\.writers|\.share\w*|_at)",
        seeds=lambda profile: profile.seeds[:1],
    ),
    Exhibit(
        "control-count",
        "A probe for the count in lists of one length, at the counts at which the model fails. It is scored on counts "
        "that it has not seen, and on words that it has not seen, with trained and with untrained weights." + IN_FP32,
        {"controls-failures": held_cells},
        figure=plots.panel_figure(draw_held),
        featured=True,
        seeds=lambda profile: profile.seeds[:1],
    ),
]
