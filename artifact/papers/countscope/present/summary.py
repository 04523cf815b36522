"""The table of five findings in the paper's summary, and the numbers that the paper gives only in its prose."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from artifact.papers.countscope.present import counter, depth, latent, localise
from artifact.papers.countscope.present.captions import CI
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
        "The main score for each of the paper's mechanisms, where k is the number of patched items or the size of the "
        "shift. A drop is the loss in the probability of the right count." + CI,
        {LIST_PATCHING: patching_cells, LIST_READING: reading_cells},
        table=lambda view: view.grid(["Hypothesis", "Configuration", "Metric"], FINDINGS, {(): "Value"}),
    ),
    main_exhibit(
        "countscope-text",
        "The numbers that the paper gives only in its text: the effect of overwriting the separators, averaged over "
        "all list lengths; the count that the first unpatched item holds in the test of continued counting; and the "
        "layers between which the counts emerge.",
        {
            LIST_PATCHING: together(localise.pooled_separator_cells, counter.next_item_cells),
            LIST_READING: depth.emergence_cells,
        },
        table=cell_table,
    ),
]
