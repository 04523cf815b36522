"""A control that links the two papers: CountScope, the countscope paper's tool, on the routing paper's prompt P1."""

from collections.abc import Iterator

from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, panel_table
from artifact.study.experiment import CONTROLS
from artifact.study.keys import LENGTH

READERS = {
    "output": "The model's own output",
    "own_target": "CountScope, P1 as target",
    "countscope_target": "CountScope, its usual target",
}


def bridge_cells(source: Source) -> Iterator[Cell]:
    """Yield the probability of the right count at each list length, for each way of reading it."""
    return (cell((LENGTH(row.n), row.reader, "p"), "probability", row.p, row) for row in source.rows("bridge"))


@panel_table("n", *READERS.values())
def bridge_table(panel: Panel) -> Iterator[list[str]]:
    """Lay out a row for each list length."""
    for n in panel.along(LENGTH, "output", "p"):
        yield [str(n), *(panel.text((LENGTH(n), reader, "p"), ".2f") for reader in READERS)]


EXHIBITS = [
    Exhibit(
        "control-bridge",
        "The probability of the right count on the routing paper's P1, from the model's output and from CountScope "
        "on the last item.",
        {CONTROLS: bridge_cells},
        table=bridge_table,
    ),
]
