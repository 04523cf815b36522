"""The numbers that the paper gives in its prose."""

from collections.abc import Iterator

from artifact.exhibits.cells import Cell
from artifact.exhibits.exhibit import Exhibit, Source, cell_table
from artifact.routing.present import attention, behaviour, probe, writer
from artifact.routing.present.lens import MECHANISM


def mechanism_cells(source: Source) -> Iterator[Cell]:
    for module in (probe, writer, attention):
        yield from module.prose_cells(source)


EXHIBITS = [
    Exhibit(
        "routing-text",
        "Numbers from the prose: tokens, formats, edge cases, thresholds, chain of thought, probes and attention.",
        {behaviour.BEHAVIOUR: behaviour.prose_cells, MECHANISM: mechanism_cells},
        table=cell_table,
    )
]
