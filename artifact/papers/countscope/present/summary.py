"""The summary's table of five findings, and the numbers in the paper's prose."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from artifact.papers.countscope.present import counter, depth, latent, localise
from artifact.papers.countscope.present.scores import LIST_PATCHING, LIST_READING, MAIN_TEXT
from artifact.study.cells import Cell
from artifact.study.exhibit import Exhibit, Source, Table, View, cell_table, together
from artifact.study.keys import as_key

FINDINGS = {
    "continued.first.k2.ci": ("Continued counting", "Question first, k = 2", "CI"),
    "continued.last.k2.ci": ("Continued counting", "Question last, k = 2", "CI"),
    "maximum.first.larger.k2.ci": ("Maximum count", "Question first, larger source, k = 2", "CI"),
    "additivity.k3.ci": ("Additivity", "k = 3", "CI"),
    "separators.unique.drop": ("Separator shortcut", "Polytypic lists", "Drop"),
}


def picked(prefix: str, cells: Iterable[Cell]) -> Iterator[Cell]:
    return (replace(cell, key=as_key(prefix + cell.name)) for cell in cells if prefix + cell.name in FINDINGS)


def patching_cells(source: Source) -> Iterator[Cell]:
    yield from picked("continued.", counter.continued_cells(source))
    yield from picked("maximum.", counter.maximum_cells(source))
    yield from picked("", localise.pooled_separator_cells(source))


def reading_cells(source: Source) -> Iterator[Cell]:
    return picked("additivity.", latent.shift_cells("own")(source))


def findings_table(view: View) -> Table:
    return view.table(
        ["Hypothesis", "Configuration", "Metric", "Value"],
        lambda panel: ([*labels, panel.spread(name)] for name, labels in FINDINGS.items()),
    )


EXHIBITS = [
    Exhibit(
        "countscope-s4",
        "The key score of each mechanism.",
        {LIST_PATCHING: patching_cells, LIST_READING: reading_cells},
        table=findings_table,
        paper_models=MAIN_TEXT,
    ),
    Exhibit(
        "countscope-text",
        "Numbers from the prose: the separator patch over all lengths, what CountScope reads in item k + 1 after the "
        "patch for continued counting, and the layers between which counts emerge.",
        {
            LIST_PATCHING: together(localise.pooled_separator_cells, counter.next_item_cells),
            LIST_READING: depth.emergence_cells,
        },
        table=cell_table,
        paper_models=MAIN_TEXT,
    ),
]
