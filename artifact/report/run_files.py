"""Writes the files that sum up a run: cells.csv, verdicts.csv, claims.csv, metrics.json and the pages."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from artifact.base import files
from artifact.base.csv_io import rows_text
from artifact.report import remarks, wording
from artifact.report.html_page import page
from artifact.report.markdown import pages
from artifact.report.paths import ReportFiles, folder_of_cells, linked_cells, report_files, results_page
from artifact.report.rendering import outputs
from artifact.report.sections import renderings, sections, tolerating_faults
from artifact.report.writeup import authors_figures, write_authors_figures, writeup
from artifact.store.recorded import FOLLOWUP, SMALL
from artifact.store.results import available_exhibits
from artifact.study.cells import COLUMNS, KEY_COLUMNS
from artifact.verify.changed_params import departures
from artifact.verify.claims import ClaimResult
from artifact.verify.review import Review
from artifact.verify.verdicts import VERDICT_STATUSES

VERDICT_COLUMNS = (*COLUMNS, "expected", "tolerance", "verdict", "note", "decisive")
CLAIM_COLUMNS = ("paper", "claim", "model", "status", "evidence", "cells", "papers_test", "place")
UNMEASURED_KEYS = ("group", "model", "dtype", "reason", "excused", "damaged")  # In JSON, `group` is the experiment.


def _claim_row(result: ClaimResult) -> dict[str, Any]:
    cells = " ".join(f"{cell.exhibit}/{cell.name}" for cell in result.cells)
    claim, evidence = result.claim, wording.evidence_of_both_tests(result)
    values = claim.paper, claim.number, result.model, result.status, evidence, cells, result.papers_test, result.place
    return dict(zip(CLAIM_COLUMNS, values, strict=True))


def metrics(review: Review) -> dict[str, Any]:
    """Return the counts of verdicts and claims that `dvc metrics diff` compares."""
    verdicts: dict[str, Any] = {}
    for (group, standing, dtype), counted in review.counts.items():
        by_dtype = verdicts.setdefault(group, {}).setdefault(standing, {})
        by_dtype[dtype] = {status: counted[status] for status in VERDICT_STATUSES}
    claims = Counter(sorted(finding.status for finding in review.claims))
    papers_tests = Counter(sorted(finding.papers_test for finding in review.claims))
    return {"cells": len(review.cells), "verdicts": verdicts, "claims": claims, "papers_tests": papers_tests}


def as_json(review: Review) -> str:
    """Return the output of `artifact verify --json`."""
    workspace = review.workspace
    unmeasured = [dict(zip(UNMEASURED_KEYS, (*task, *why), strict=True)) for task, why in review.unmeasured.items()]
    content = {
        "profile": workspace.name,
        "exit_code": review.exit_code,
        "counts": metrics(review)["verdicts"],
        "caveats": [*remarks.caveats(review), *remarks.provenance(review), *remarks.cautions(review)],
        "changed_parameters": [change._asdict() for change in departures(workspace.params, workspace.name)],
        "unmatched": [{name: cell.row()[name] for name in KEY_COLUMNS} for cell in review.unmatched],
        "unmeasured": unmeasured,
        "claims": [*map(_claim_row, review.claims)],
        "verdicts": [dict.fromkeys(VERDICT_COLUMNS, "") | verdict.row() for verdict in review.verdicts],
    }
    return json.dumps(content)


def write_all(review: Review, folder: Path, *, html: bool = True, front_page: bool = True) -> None:
    """Write the CSV files and metrics.json into `folder`, and the pages.

    The Markdown pages link to the cells, so they are written only if those go into the usual folder.
    """
    workspace, to = review.workspace, report_files(review.workspace, folder)
    files.write(to.cells, cells := rows_text(COLUMNS, (cell.row() for cell in (*review.cells, *review.checks))))
    files.write(to.verdicts, rows_text(VERDICT_COLUMNS, (verdict.row() for verdict in review.verdicts)))
    files.write(to.claims, rows_text(CLAIM_COLUMNS, map(_claim_row, review.claims)))
    files.write(to.metrics, json.dumps(metrics(review), indent=2) + "\n")
    shown = sections(review)
    if html:
        files.write(to.page, page(review, shown))
    if folder == workspace.tables:
        files.write(linked_cells(workspace), cells)
        for path, text in pages(review, shown).items():
            if front_page or path != results_page(workspace):
                files.write(path, text)


def rebuild(review: Review, *, html: bool = True, front_page: bool = True) -> ReportFiles:
    """Write every table, figure and summary file of a run, and return the paths of the summary files."""
    workspace = review.workspace
    for rendering in renderings(review):
        if rendering.cells or rendering.not_applicable or not rendering.exhibit.reads:
            with tolerating_faults(review, rendering.exhibit.id, outputs(workspace, rendering.exhibit)):
                rendering.write()
    write_all(review, folder := folder_of_cells(review, any_selection=False), html=html, front_page=front_page)
    return report_files(workspace, folder)


def is_written_up(review: Review) -> bool:
    """Return whether this is the run that the write-up is about: the whole recording of `small`, in fp32."""
    workspace = review.workspace
    is_complete = {*review.selected} >= {*available_exhibits(workspace)} and not review.unmeasured
    return workspace.is_recorded and workspace.name == SMALL and [*review.dtypes] == ["fp32"] and is_complete


def writeup_figures(reviews: Sequence[Review]) -> list[Path]:
    """Return the figures that `rebuild_together` draws for the write-up alone, which belong to no run."""
    return [path for small in filter(is_written_up, reviews) for path in authors_figures(results_page(small.workspace))]


def rebuild_together(reviews: Sequence[Review], *, html: bool = True) -> list[ReportFiles]:
    """Rebuild runs that share an output folder. If they include the recorded `small`, RESULTS.md is the write-up."""
    small = next(filter(is_written_up, reviews), None)
    written = [rebuild(review, html=html, front_page=small is None) for review in reviews]
    if small:
        followup = next((review for review in reviews if review.workspace.name == FOLLOWUP), None)
        write_authors_figures(path := results_page(small.workspace))
        files.write(path, writeup(small, followup, path))
    return written
