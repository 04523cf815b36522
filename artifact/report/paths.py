"""Where a report's files go, and the checks that keep a report from overwriting someone else's files."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from artifact.base import files
from artifact.base.errors import UsageError
from artifact.base.paths import DATA
from artifact.catalog.papers import EXHIBITS
from artifact.report.rendering import attachments, outputs
from artifact.store.cells_file import read_cells
from artifact.store.recorded import RECORDED
from artifact.store.workspace import Workspace
from artifact.verify.review import Review

# This sentence identifies the pages that any release wrote, so it must never change.
SIGNATURE = "`artifact reproduce` and `artifact report` write this page. No number in it is typed by hand."
CHOICES = DATA / "docs" / "choices.md"
COMPARISONS = DATA / "paper_tables" / "comparisons"


class ReportFiles(NamedTuple):
    """The paths of the files that every report writes."""

    cells: Path
    verdicts: Path
    claims: Path
    page: Path
    metrics: Path


def untracked_folder(workspace: Workspace) -> Path:
    """Return the folder for the outputs that git does not track, such as report.html."""
    return workspace.out / "results" / workspace.name


def report_files(workspace: Workspace, folder: Path) -> ReportFiles:
    """Return the paths of a report's files, with the CSV files and metrics.json in `folder`."""
    tables = (folder / f"{name}.csv" for name in ("cells", "verdicts", "claims"))
    page = untracked_folder(workspace) / "report.html"
    return ReportFiles(*tables, page, folder / "metrics.json")  # type: ignore[call-arg]


def folder_of_cells(review: Review, *, any_selection: bool) -> Path:
    """Return the folder in which to write cells.csv and the files that go with it.

    That is normally the workspace's `tables`. It is `results` if writing there would lose cells, such as a clone's
    committed ones: when this run has only some exhibits (unless `any_selection`), or failed to measure a model that the
    existing file has.
    """
    workspace, path = review.workspace, review.workspace.tables / "cells.csv"
    if workspace.elsewhere:
        return workspace.tables
    if not (any_selection or (review.cells and review.is_whole)):
        return workspace.results
    unmeasured = {(task.model, task.dtype) for task in review.unmeasured}
    earlier = read_cells(path).values() if unmeasured and path.exists() else ()
    at_risk = {(cell.exhibit, cell.model, cell.dtype) for cell in earlier if (cell.model, cell.dtype) in unmeasured}
    lost = at_risk - {(cell.exhibit, cell.model, cell.dtype) for cell in review.cells}
    return workspace.results if lost else workspace.tables


def linked_cells(workspace: Workspace) -> Path:
    """Return the file of cells that the Markdown pages link to.

    A recorded run's pages link to a copy of cells.csv, because a user's run in a clone replaces the original.
    """
    return workspace.tables / ("recorded-cells.csv" if workspace.is_recorded else "cells.csv")


def _has_committed_pages(workspace: Workspace) -> bool:
    """Return whether the usual paths of the pages hold those of a recorded run, which only `record` may replace."""
    return not workspace.is_recorded and (workspace.out / RECORDED.name / workspace.name).is_dir()


def results_page(workspace: Workspace) -> Path:
    """Return the path of the front page. A clone's RESULTS.md is about the recorded runs, so no run writes there."""
    if _has_committed_pages(workspace):
        return untracked_folder(workspace) / "RESULTS.md"
    alone = workspace.is_for_one_selection or workspace.profile.expected == "reference"
    return workspace.out / ("RESULTS.md" if alone else f"RESULTS-{workspace.name}.md")


def paper_page(workspace: Workspace, paper: str) -> Path:
    """Return the path of the page with one paper's claims and exhibits."""
    folder = untracked_folder(workspace) if _has_committed_pages(workspace) else workspace.tables
    return folder / f"results-{paper}.md"


def guarding_outputs(
    reviews: Sequence[Review], source: Path | None, more: Sequence[Path]
) -> AbstractContextManager[None]:
    """Guard reports that are written into one folder outside their workspaces.

    They may replace only the files that an earlier report wrote, and never `source`, the file of cells that they read.
    `more` are any files that are written besides the runs' own outputs.
    """
    if (workspace := reviews[0].workspace).out == workspace.root:
        return nullcontext()
    paths = [*dict.fromkeys(path for review in reviews for path in _every_output(review)), *more]
    if source and any(path.exists() and path.samefile(source) for path in paths):
        raise UsageError(f"The report would replace its own input, {source}. Give --workdir another folder.")
    return files.protecting_user_files(paths, workspace.out / "results" / "written-by-report.json")


def _every_output(review: Review) -> Iterator[Path]:
    workspace = review.workspace
    yield from (*report_files(workspace, workspace.tables), linked_cells(workspace), results_page(workspace))
    for exhibit in map(EXHIBITS.__getitem__, review.selected):
        yield from (paper_page(workspace, exhibit.paper), *outputs(workspace, exhibit))
        yield from attachments(workspace, exhibit).values()


def claim_for_report(workspace: Workspace, *, from_file: bool) -> None:
    """Refuse to write a report over another run's files, or over a page that the user wrote."""
    out, page = workspace.out, results_page(workspace)
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file. Give --workdir a folder.")
    if (from_file or workspace.is_recorded or out != workspace.root) and (out / "params.yaml").exists():
        raise UsageError(f"{out} is a workspace with results of its own. Give --workdir a new folder.")
    if page.exists() and not files.contains(page, SIGNATURE):
        files.refuse_to_replace(page)
