"""One exhibit for all the numbers that the paper gives in its prose and not in a table or figure."""

from artifact.papers.routing.present import attention, behaviour, probe, writer
from artifact.papers.routing.present.lens import MECHANISM
from artifact.study.exhibit import Exhibit, cell_table, per_seed

EXHIBITS = [
    Exhibit(
        "routing-text",
        "The numbers that the paper gives only in its text. They concern tokenisation, delimiters, edge cases, "
        "intruding words, chain of thought, probes and attention.",
        {
            behaviour.BEHAVIOUR: per_seed("answers", behaviour.prose_cells),
            MECHANISM: per_seed(
                "setup",
                probe.prose_cells,
                probe.error_cells,
                writer.prose_cells,
                writer.top_five_cells,
                attention.prose_cells,
                attention.leader_cells,
            ),
        },
        table=cell_table,
        sequential=r".*\.(mlp_contribution|fires_on_p2)",
        supporting=r"cot\..*",  # One near tie in a chain of thought can change all the text after it.
    )
]
