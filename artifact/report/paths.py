"""What the report reads and writes, apart from measurements."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from artifact.base import files
from artifact.base.errors import UsageError
from artifact.base.paths import DATA
from artifact.catalog.papers import EXHIBITS
from artifact.report.rendering import outputs
from artifact.store.cells_file import read_cells
from artifact.store.workspace import Workspace
from artifact.verify.review import Review

SIGNATURE = "`artifact reproduce` and `artifact report` write this page. No number in it is typed by hand."
CHOICES = DATA / "docs" / "choices.md"
COMPARISONS = DATA / "paper_tables" / "comparisons"


class ReportFiles(NamedTuple):
    cells: Path
    verdicts: Path
    claims: Path
    page: Path
    metrics: Path


def report_files(workspace: Workspace, folder: Path) -> ReportFiles:
    tables = (folder / f"{name}.csv" for name in ("cells", "verdicts", "claims"))
    page = workspace.out / "results" / workspace.name / "report.html"
    return ReportFiles(*tables, page, folder / "metrics.json")  # type: ignore[call-arg]


def folder_of_cells(review: Review, *, any_selection: bool) -> Path:
    """Return `tables`, or `results` for cells that must not replace those there, such as a clone's committed ones."""
    workspace, path = review.workspace, review.workspace.tables / "cells.csv"
    if workspace.elsewhere:
        return workspace.tables
    if not (any_selection or (review.cells and review.is_whole)):
        return workspace.results
    lacking = {(task.model, task.dtype) for task in review.unmeasured}
    held = (
        {(cell.exhibit, cell.model, cell.dtype) for cell in read_cells(path).values()}
        if lacking and path.exists()
        else set()
    )
    lost = held - {(cell.exhibit, cell.model, cell.dtype) for cell in review.cells}
    return workspace.results if lacking & {key[1:] for key in lost} else workspace.tables


def results_page(workspace: Workspace) -> Path:
    """A clone's root holds two profiles, and its RESULTS.md is that of the recorded one."""
    alone = workspace.is_for_one_selection or workspace.profile.expected == "reference"
    return workspace.out / ("RESULTS.md" if alone else f"RESULTS-{workspace.name}.md")


def paper_page(workspace: Workspace, paper: str) -> Path:
    return workspace.tables / f"results-{paper}.md"


def guarding_outputs(review: Review, source: Path | None) -> AbstractContextManager[None]:
    """In a folder that is no workspace, a report replaces only what an earlier report wrote, and never its `source`."""
    if not (workspace := review.workspace).elsewhere or workspace.elsewhere == workspace.root:
        return nullcontext()
    paths = [
        *report_files(workspace, workspace.tables),
        results_page(workspace),
        *dict.fromkeys(paper_page(workspace, EXHIBITS[name].paper) for name in review.selected),
        *(path for name in review.selected for path in outputs(workspace, EXHIBITS[name])),
    ]
    if source and any(path.exists() and path.samefile(source) for path in paths):
        raise UsageError(f"The report would replace its own input, {source}. Give --workdir another folder.")
    return files.replacing_own(paths, workspace.out / "results" / "written-by-report.json")


def claim_for_report(workspace: Workspace, *, from_file: bool) -> None:
    """Refuse to write a report over another run's files, or over a page that is the user's own."""
    out, page = workspace.out, results_page(workspace)
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file. Give --workdir a folder.")
    if (from_file or out != workspace.root) and (out / "params.yaml").exists():
        raise UsageError(f"{out} is a workspace with results of its own. Give --workdir a new folder.")
    if page.exists() and not files.holds(page, SIGNATURE):
        files.refuse_to_replace(page)
