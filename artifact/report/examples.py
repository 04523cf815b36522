"""Finds real prompts and replies in a run's measurements, with which a page shows what the task is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from artifact.report.sections import ExhibitSection
from artifact.report.tracing import CellTrace
from artifact.store.grouping import group_by
from artifact.store.results import Results
from artifact.study.cells import Cell


class Example(NamedTuple):
    """One prompt, as the model saw it after its chat template, and the reply that the model generated."""

    exhibit: str
    model: str  # Its name as shown to readers.
    prompt: str
    reply: str


def behind(results: Results, cell: Cell, **columns: Any) -> Example | None:
    """Return the example in the middle one of a cell's rows, or of those among them that have these column values.

    There is none if that row stores no prompt or no reply, or if its prompt has an image or is patched.
    """
    tables = results.source(CellTrace(results, cell).task).tables
    rows = [
        (table, index)
        for table, index in sorted(cell.rows)
        if "reply" in tables[table] and all(tables[table][name].iloc[index] == columns[name] for name in columns)
    ]
    if not rows:
        return None
    (row,) = CellTrace(results, replace(cell, rows=frozenset([rows[len(rows) // 2]]))).rows(most_runs=1)
    if not (row.reply and row.runs) or row.runs[0].image or row.runs[0].changes:
        return None
    prompt = "".join(text for text, _ in row.runs[0].pieces)
    return Example(cell.exhibit, results.params.models[cell.model].name, prompt, row.reply)


def of_each_paper(results: Results | None, sections: Sequence[ExhibitSection]) -> Iterator[Example]:
    """Yield an example for each paper, from the first of its exhibits that has one. A file of cells has no prompts."""
    if results:
        for shown in group_by(sections, lambda section: section.exhibit.paper).values():
            cells = (cell for section in shown for cell in section.rendering.cells[:1])
            if example := next(filter(None, (behind(results, cell) for cell in cells)), None):
                yield example
