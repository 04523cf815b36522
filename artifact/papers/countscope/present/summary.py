"""The table of five findings in the paper's summary, and the numbers that the paper gives only in its prose."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from artifact.papers.countscope.present import counter, depth, latent, localise
from artifact.papers.countscope.present.keys import K
from artifact.papers.countscope.present.stages import LIST_PATCHING, LIST_READING, main_exhibit
from artifact.study.cells import Cell
from artifact.study.exhibit import Source, cell_table, together

FINDINGS = {
    ("continued", "first", K(2), "ci"): ("Continued counting", "Question first, k = 2", "CI"),
    ("continued", "last", K(2), "ci"): ("Continued counting", "Question last, k = 2", "CI"),
    ("maximum", "first", "larger", K(2), "ci"): ("Maximum count", "Question first, larger source, k = 2", "CI"),
    ("additivity", K(3), "ci"): ("Additivity", "k = 3", "CI"),
    ("separators", "unique", "drop"): ("Separator shortcut", "Polytypic lists", "Drop"),
}


def findings_among(cells: Iterable[Cell], *prefix: str) -> Iterator[Cell]:
    """Put a prefix before the keys of another exhibit's cells, and keep those that are `FINDINGS`."""
    return (replace(cell, key=prefix + cell.key) for cell in cells if prefix + cell.key in FINDINGS)


def patching_cells(source: Source) -> Iterator[Cell]:
    """Yield the four findings that come from patching one list into another."""
    yield from findings_among(counter.continued_cells(source), "continued")
    yield from findings_among(counter.maximum_cells(source), "maximum")
    yield from findings_among(localise.pooled_separator_cells(source))


def reading_cells(source: Source) -> Iterator[Cell]:
    """Yield the finding on additivity, which CountScope reads."""
    return findings_among(latent.shift_cells("own")(source), "additivity")


EXHIBITS = [
    main_exhibit(
        "countscope-s4",
        "The key score of each mechanism.",
        {LIST_PATCHING: patching_cells, LIST_READING: reading_cells},
        table=lambda view: view.grid(["Hypothesis", "Configuration", "Metric"], FINDINGS, {(): "Value"}),
    ),
    main_exhibit(
        "countscope-text",
        "Numbers from the prose: the separator patch over all lengths, what CountScope reads in item k + 1 after the "
        "patch for continued counting, and the layers between which counts emerge.",
        {
            LIST_PATCHING: together(localise.pooled_separator_cells, counter.next_item_cells),
            LIST_READING: depth.emergence_cells,
        },
        table=cell_table,
    ),
]
