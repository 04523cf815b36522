"""The exhibit of the settled wrong answer, over lengths and words."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from artifact.base.near_ties import Reading
from artifact.papers.routing.controls.present.probes import IN_FP32, WEIGHTS
from artifact.papers.routing.params import NAMED_FORMATS
from artifact.papers.routing.present import attention
from artifact.papers.routing.present.lens import MECHANISM
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, per_seed, together
from artifact.study.keys import as_key

LEFT_OUT = {"words": "-", "counts": ":"}
LOWEST = -0.5
COLUMNS = {
    "Answer": "answer",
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
# The kind of each cell of a prompt that gives the wrong answer, and of those that the paper's own word adds.
LENS = {"layer": "exact", "label": "exact", "entering": "digit", "right": "exact"}
CAUSES = {
    **dict.fromkeys(["share", "delta", "joint_delta", "other_deltas", "share_when_right"], "logit"),
    **dict.fromkeys(["writers", "corrupted_at"], "exact"),
    **{f"{name}_{part}": kind for name in NAMED_FORMATS for part, kind in [("push", "logit"), ("answer", "answer")]},
}


def row_cells(source: Source, *tables: str) -> Iterator[Cell]:
    for row in (row for table in tables if table in source for row in source[table].itertuples()):
        yield replace(cell(row.name, row.kind, Reading.of(row)), seed=int(row.seed))


def failure_cells(source: Source) -> Iterator[Cell]:
    """A prompt that was not analysed has the same cells without values, since a near tie can decide that."""
    stimuli, found = source.params.routing.stimuli, [*row_cells(source, "failures", "intruders", "tokens")]
    digits, names = {*filter(str.isdigit, stimuli.symbols)}, {each.name for each in found}
    for each in found:
        yield each
        prompt, _, last = each.name.rpartition(".")
        if last == "answer" and (word := prompt.partition(".")[0]) not in digits:
            for part, kind in (LENS | CAUSES if word == stimuli.word.replace(".", "_") else LENS).items():
                if (name := f"{prompt}.{part}") not in names:
                    yield Cell(as_key(name), None, kind, seed=each.seed, rows=each.rows)


@per_seed("setup")
def intruder_cells(source: Source) -> Iterator[Cell]:
    """Count the layers that over-attend the intruder beyond what they give the same position of a plain list."""
    plain, intruded = (
        attention.intruder_ratio(attention.heads_weighted_by_mass(attention.weights(source, phase)), source)
        for phase in ("p1", "p2")
    )
    threshold, within = source.params.routing.reading.over_attended, source.params.tolerances.ratio.within
    yield cell(
        "over_attended_layers",
        "exact",
        attention.count_above(intruded / np.maximum(plain, 1), threshold, within),
        source["attention"],
    )


@per_seed("setup")
def entropy_cells(source: Source) -> Iterator[Cell]:
    """Table 2 averages heads first, and counts one that ignores the list as much as any. Either hides a collapse."""
    weights = attention.weights(source, "p1")
    entropy = np.average(
        attention.entropy(attention.renormalised(weights)), weights=weights.sum(axis=-1) + attention.EPSILON
    )
    yield cell("head_entropy", "attention", entropy, attention.rows_of(source, "p1"))


def held_cells(source: Source) -> Iterator[Cell]:
    yield from row_cells(source, "mixed")
    for row in source["held"].itertuples() if "held" in source else ():
        r2 = Reading(row.r2).from_rows(row.row)
        yield replace(cell(f"{row.weights}.{row.left_out}.L{row.layer}.r2", "r2", r2), seed=int(row.seed))


def held_figure(view: View) -> Any:
    def draw(ax: Any, panel: Panel) -> None:
        for (weights, (colour, marker)), (left_out, line) in product(WEIGHTS.items(), LEFT_OUT.items()):
            layers, r2 = plots.measured(panel, f"{weights}.{left_out}.L#.r2")
            label = f"{weights} weights, new {left_out}"
            ax.plot(layers[1:], np.maximum(r2[1:], LOWEST), line, color=colour, marker=marker, label=label)
        ax.set(xlabel="Layer", ylabel=f"Probe R², cut at {LOWEST:g}", ylim=(LOWEST - 0.05, 1.05))
        ax.locator_params(axis="x", integer=True)
        ax.set_title(f"{panel.name}, counts {panel['first_count']} to {panel['last_count']}")

    return plots.each_panel(view, draw)


def failure_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for word, n, _ in (name.split(".") for name in panel.cells if name.endswith(".answer")):
            analysed = f"{word}.{n}.right" in panel.cells and panel[f"{word}.{n}.right"] is not None
            texts = [panel.text(f"{word}.{n}.{part}", ".3g") for part in COLUMNS.values()]
            yield [word, n[1:], texts[0], *(text if analysed else "–" for text in texts[1:])]

    return view.table(["Word", "n", *COLUMNS], rows)


EXHIBITS = [
    Exhibit(
        "control-failures",
        "The wrong answer that a model settles on, over lengths, words and digits. The lens looks at the token where "
        "that number parts from the right one. Δ is how far zeroing an MLP moves the output to the right count, "
        "and a push is what the lock-in's MLP adds to the wrong answer's lead, both in logits. The writers are that "
        "MLP and all that add at least half as much.",
        {"controls-failures": failure_cells, MECHANISM: together(intruder_cells, entropy_cells)},
        table=failure_table,
        sequential=r".*(\.label|_push|delta|deltas|\.writers|\.share\w*|_at)",
        seeds=lambda profile: profile.seeds[:1],
    ),
    Exhibit(
        "control-count",
        "A probe for the count in lists of one length, at the counts at which the model fails. It is scored on counts "
        "that it has not seen, and on words that it has not seen, with trained and with untrained weights." + IN_FP32,
        {"controls-failures": held_cells},
        figure=held_figure,
        featured=True,
        seeds=lambda profile: profile.seeds[:1],
    ),
]
