"""The countscope paper's tool on the routing paper's failing prompt."""

from collections.abc import Iterator

from artifact.base.near_ties import Reading
from artifact.papers.routing.controls.present.probes import CONTROLS
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View

READERS = {
    "output": "The model's own output",
    "own_target": "CountScope, P1 as target",
    "countscope_target": "CountScope, its usual target",
}


def bridge_cells(source: Source) -> Iterator[Cell]:
    for row in source["bridge"].itertuples() if "bridge" in source else ():
        yield cell(f"n{row.n}.{row.reader}.p", "probability", Reading(row.p).from_rows(row.row))


def bridge_table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        return ([n[1:], *(panel.text(f"{n}.{reader}.p", ".2f") for reader in READERS)] for n in panel.parts(0))

    return view.table(["n", *READERS.values()], rows)


EXHIBITS = [
    Exhibit(
        "control-bridge",
        "The probability of the right count on the routing paper's P1, from the model's output and from CountScope "
        "on the last item.",
        {CONTROLS: bridge_cells},
        table=bridge_table,
    ),
]
