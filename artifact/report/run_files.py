"""Writes the files that sum up a run: cells.csv, verdicts.csv, claims.csv, metrics.json and the pages."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from artifact.base import files
from artifact.base.csv_io import rows_text
from artifact.report import remarks, wording
from artifact.report.html_page import page
from artifact.report.markdown import pages
from artifact.report.paths import ReportFiles, folder_of_cells, report_files
from artifact.report.rendering import outputs
from artifact.report.sections import renderings, sections, tolerating_faults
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


def write_all(review: Review, folder: Path) -> None:
    """Write the CSV files and metrics.json into `folder`, and the HTML page.

    The Markdown pages link to cells.csv, so they are written only if that goes into the usual folder.
    """
    to = report_files(review.workspace, folder)
    files.write(to.cells, rows_text(COLUMNS, (cell.row() for cell in (*review.cells, *review.checks))))
    files.write(to.verdicts, rows_text(VERDICT_COLUMNS, (verdict.row() for verdict in review.verdicts)))
    files.write(to.claims, rows_text(CLAIM_COLUMNS, map(_claim_row, review.claims)))
    files.write(to.metrics, json.dumps(metrics(review), indent=2) + "\n")
    shown = sections(review)
    files.write(to.page, page(review, shown))
    if folder == review.workspace.tables:
        for path, text in pages(review, shown).items():
            files.write(path, text)


def rebuild(review: Review) -> ReportFiles:
    """Write every table, figure and summary file of a run, and return the paths of the summary files."""
    workspace = review.workspace
    for rendering in renderings(review):
        if rendering.cells or rendering.not_applicable or not rendering.exhibit.reads:
            with tolerating_faults(review, rendering.exhibit.id, outputs(workspace, rendering.exhibit)):
                rendering.write()
    write_all(review, folder := folder_of_cells(review, any_selection=False))
    return report_files(workspace, folder)
