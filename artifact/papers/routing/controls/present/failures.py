"""The exhibit of the settled wrong answer, over lengths and words."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from artifact.base.readings import Reading
from artifact.papers.routing.params import FAILING_MODELS, NAMED_FORMATS
from artifact.papers.routing.present import attention
from artifact.papers.routing.present.lens import MECHANISM
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, per_seed

COLUMNS = {
    "Answer": "answer",
    "Lock-in": "layer",
    "Written by": "label",
    "Entering": "entering",
    "Δ zeroed": "delta",
    "Δ other MLPs": "other_deltas",
    **{f"Push, {name}": f"{name}_push" for name in NAMED_FORMATS},
}


def failure_cells(source: Source) -> Iterator[Cell]:
    for table in ("failures", "intruders"):
        for row in source[table].itertuples():
            yield replace(cell(row.name, row.kind, Reading.of(row)), seed=int(row.seed))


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


def failure_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for word, n, _ in (name.split(".") for name in panel.cells if name.endswith(".answer")):
            yield [word, n[1:], *(panel.text(f"{word}.{n}.{part}", ".3g") for part in COLUMNS.values())]

    return view.table(["Word", "n", *COLUMNS], rows)


EXHIBITS = [
    Exhibit(
        "control-failures",
        "The wrong answer that a model settles on, over lengths, words and digits. The lens looks at the token where "
        "that number parts from the right one. Δ is how far zeroing the writer's MLP moves the output to the right "
        "count, and a push is what that MLP adds to the wrong answer's lead, both in logits.",
        {"controls-failures": failure_cells, MECHANISM: intruder_cells},
        table=failure_table,
        sequential=r".*(\.label|_push|delta|deltas)",
        paper_models=FAILING_MODELS,
        seeds=lambda profile: profile.seeds[:1],
        unsteady=".*",  # One near tie in the sweep changes which lengths are analysed. The claims allow for that.
    )
]
