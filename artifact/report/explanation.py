"""What `artifact explain` prints: a cell's value and verdict, and the code, rows and prompts that it comes from."""

import hashlib
from collections.abc import Iterator, Sequence

from artifact.base import files
from artifact.base.near_ties import to_text
from artifact.catalog.papers import EXHIBITS
from artifact.report import remarks, terminal
from artifact.report.paths import untracked_folder
from artifact.report.terminal import say
from artifact.report.tracing import NOT_STORED, CellTrace, TracedRun
from artifact.store import expected
from artifact.study.cells import Cell
from artifact.verify.review import Review

RUNS_A_ROW = 3


def list_cells(review: Review, cells: Sequence[Cell]) -> None:
    """Print a table of cells, with their expected values and verdicts."""
    columns = ("cell", "model", "dtype", "seed", "value", "expected", "verdict")
    rows = ((review.verdict_of(cell) or cell).row() for cell in cells)
    header = ["Cell", "Model", "Precision", "Seed", "Measured", "Expected", "Verdict"]
    terminal.table(header, ([row.get(name, "") for name in columns] for row in rows), ["Cell"])


def _facts(review: Review, cell: Cell, trace: CellTrace) -> Iterator[tuple[str, str]]:
    exhibit, verdict = EXHIBITS[cell.exhibit], review.verdict_of(cell)
    place = f"{exhibit.number} of the {exhibit.paper} paper"
    if verdict and verdict.expected.unpublished:
        yield "Expected", f"{to_text(verdict.expected.value)}. {verdict.expected.note}"
    elif verdict and (row := verdict.expected).source:
        yield "Expected", f"{to_text(row.value)}, in {place} (source: {row.source}). {row.note}"
    else:
        yield "Expected", f"{to_text(verdict.expected.value)}, in our reference run" if verdict else "nothing"
        for row in expected.published():
            if (row.exhibit, row.cell) == (cell.exhibit, cell.name):
                model = review.workspace.params.models[row.model].name
                yield "In the paper", f"{to_text(row.value)} on another model, {model}, in {place}. {row.note}"
    interval = "" if cell.low is None or cell.high is None else f", with the interval {cell.low:.3g} to {cell.high:.3g}"
    yield "Measured", f"{to_text(cell.value)}{interval}" + (f", over {cell.n} samples" if cell.n else "")
    if cell.ties:
        yield "Rivals", ", ".join(f"{to_text(rival)} lost by {gap:.3g} logits" for rival, gap in cell.ties.items())
    if verdict:
        yield "Tolerance", f"± {verdict.tolerance:g}" if verdict.tolerance else "none: it must be equal, or a near tie"
        yield "Verdict", f"{verdict.status}. {verdict.note if verdict.note != verdict.expected.note else ''}"
    if verdict and verdict.status == "differs":
        yield "Interval", remarks.interval_sentence(verdict)
        yield from (("Open choice", f"{name} = {value}") for name, value in trace.choices())
    yield from trace.functions()
    yield "Stored in", f"{trace.measurement.folder}, by commit {trace.measurement.manifest['commit']}"


def explain(review: Review, cell: Cell, most_rows: int) -> None:
    """Print all that is known about one cell, with up to `most_rows` of the rows behind it."""
    assert review.results
    trace, seed = CellTrace(review.results, cell), "" if cell.seed is None else f", seed {cell.seed}"
    say(f"\n{cell.exhibit} {cell.name}: {cell.model}, {cell.dtype}{seed}")
    terminal.facts([(topic, text.strip()) for topic, text in _facts(review, cell, trace)])
    say(f"\nIt was computed from {len(cell.rows)} rows. Patched tokens and their sources are in [[double brackets]].")
    if not trace.has_transcript:
        say(NOT_STORED)
    for row in trace.rows(RUNS_A_ROW, most_rows):
        values = ", ".join(f"{name} = {value}" for name, value in row.values.items())
        say(f"\nRow {row.index} of {row.table}.parquet: {values}")
        for run in row.runs:
            _say_run(review, run, "  ")
        if row.more_runs:
            say(f"  And {row.more_runs} more prompts.")
        if row.reply:
            say(f"  Reply, as far as it was generated: {row.reply!r}")
    if len(cell.rows) > most_rows:
        say(f"\nAnd {len(cell.rows) - most_rows} more rows. --rows {len(cell.rows)} shows them all.")


def _say_run(review: Review, run: TracedRun, indent: str) -> None:
    text = "".join(f"[[{piece}]]" if marked else piece for piece, marked in run.pieces)
    say(f"{indent}Prompt:" if run.label == "prompt" else f"{indent}Prompt ({run.label}):")
    for line in text.split("\n"):
        say(f"{indent}  | {''.join(char if char.isprintable() else repr(char)[1:-1] for char in line)}")
    if run.image:
        path = untracked_folder(review.workspace) / "images" / f"{hashlib.sha256(run.image).hexdigest()[:12]}.png"
        files.write(path, run.image)
        say(f"{indent}Image: {path}")
    for change in run.changes:
        say(f"{indent}{change}")
    for donor in run.donors:
        _say_run(review, donor, indent + "    ")
