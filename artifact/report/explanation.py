"""What `artifact explain` prints."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import islice

from artifact.base import files
from artifact.base.near_ties import to_text
from artifact.catalog.papers import EXHIBITS
from artifact.report import terminal
from artifact.report.terminal import say
from artifact.report.tracing import NOT_STORED, CellTrace, TracedRun
from artifact.store import expected
from artifact.study.cells import Cell
from artifact.verify.review import Review
from artifact.verify.verdicts import Verdict

RUNS_A_ROW = 3


def list_cells(review: Review, cells: Sequence[Cell]) -> None:
    verdicts = {verdict.cell.id: verdict for verdict in review.verdicts if verdict.cell}

    def row(cell: Cell) -> list[str]:
        verdict, shown = verdicts.get(cell.id), cell.row()
        judged = [to_text(verdict.expected.value), verdict.word] if verdict else ["", ""]
        return [cell.name, cell.model, cell.dtype, shown["seed"], shown["value"], *judged]

    terminal.table(["Cell", "Model", "Precision", "Seed", "Measured", "Expected", "Verdict"], map(row, cells), ["Cell"])


def interval_sentence(verdict: Verdict) -> str:
    """Say whether sampling alone could explain a difference."""
    cell, value = verdict.cell, verdict.expected.value
    if not cell or cell.low is None or cell.high is None or not isinstance(value, int | float):
        return "It has no interval."
    covers = "still covers" if cell.low <= value <= cell.high else "does not cover"
    return f"Its interval, {cell.low:.3g} to {cell.high:.3g}, {covers} the expected value."


def _facts(review: Review, cell: Cell, trace: CellTrace) -> Iterator[tuple[str, str]]:
    exhibit, models = EXHIBITS[cell.exhibit], review.workspace.params.models
    verdict = next((each for each in review.verdicts if each.cell and each.cell.id == cell.id), None)
    published = [row for row in expected.published() if (row.exhibit, row.cell) == (cell.exhibit, cell.name)]
    place = f"{exhibit.number} of the {exhibit.group} paper"
    if verdict and verdict.expected.source:
        yield (
            "Expected",
            f"{to_text(verdict.expected.value)}, in {place} (source: {verdict.expected.source}). "
            f"{verdict.expected.note}",
        )
    else:
        yield "Expected", f"{to_text(verdict.expected.value)}, in our reference run" if verdict else "nothing"
        for row in published:
            yield (
                "In the paper",
                f"{to_text(row.value)} on another model, {models[row.model].name}, in {place}. {row.note}",
            )
    interval = "" if cell.low is None or cell.high is None else f", with the interval {cell.low:.3g} to {cell.high:.3g}"
    yield "Measured", f"{to_text(cell.value)}{interval}" + (f", over {cell.n} samples" if cell.n else "")
    if cell.ties:
        yield "Rivals", ", ".join(f"{to_text(rival)} lost by {gap:.3g} logits" for rival, gap in cell.ties.items())
    if verdict:
        yield "Tolerance", f"± {verdict.tolerance:g}" if verdict.tolerance else "none: it must be equal, or a near tie"
        yield "Verdict", f"{verdict.word}. {verdict.note if verdict.note != verdict.expected.note else ''}"
    if verdict and verdict.word == "differs":
        yield "Interval", interval_sentence(verdict)
        yield from (("Open choice", f"{name} = {value}") for name, value in trace.choices())
    yield from trace.functions()
    yield "Stored in", f"{trace.measurement.folder}, by commit {trace.measurement.manifest['commit']}"


def explain(review: Review, cell: Cell, most_rows: int) -> None:
    assert review.results
    trace, seed = CellTrace(review.results, cell), "" if cell.seed is None else f", seed {cell.seed}"
    say(f"\n{cell.exhibit} {cell.name}: {cell.model}, {cell.dtype}{seed}")
    terminal.facts([(topic, text.strip()) for topic, text in _facts(review, cell, trace)])
    say(f"\nIt was computed from {len(cell.rows)} rows. Patched and donated tokens stand in [[double brackets]].")
    if trace.measurement.manifest["format"] == 1:
        say(NOT_STORED)
    for row in islice(trace.rows(RUNS_A_ROW), most_rows):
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
        say(f"{indent}  | {''.join(each if each.isprintable() else repr(each)[1:-1] for each in line)}")
    if run.image:
        path = review.workspace.results / "images" / f"{hashlib.sha256(run.image).hexdigest()[:12]}.png"
        files.write(path, run.image)
        say(f"{indent}Image: {path}")
    for change in run.changes:
        say(f"{indent}{change}")
    for donor in run.donors:
        _say_run(review, donor, indent + "    ")
