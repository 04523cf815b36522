"""The numbers that the paper gives in its prose."""

from artifact.exhibits.exhibit import Exhibit, cell_table, together
from artifact.routing.present import attention, behaviour, probe, writer
from artifact.routing.present.lens import MECHANISM

EXHIBITS = [
    Exhibit(
        "routing-text",
        "Numbers from the prose: tokens, formats, edge cases, thresholds, chain of thought, probes and attention.",
        {
            behaviour.BEHAVIOUR: behaviour.prose_cells,
            MECHANISM: together(probe.prose_cells, writer.prose_cells, attention.prose_cells),
        },
        table=cell_table,
    )
]
