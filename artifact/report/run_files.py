"""The files with which a run ends."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from artifact.base import files
from artifact.base.csv_io import rows_text
from artifact.base.paths import CLONE
from artifact.report import remarks, wording
from artifact.report.html_page import page
from artifact.report.markdown import pages
from artifact.report.paths import ReportFiles, folder_of_cells, report_files, results_page
from artifact.report.rendering import outputs
from artifact.report.sections import rendering_of, sections, tolerating_faults
from artifact.study.cells import COLUMNS, KEY_COLUMNS
from artifact.verify.claims import ClaimResult
from artifact.verify.review import Review
from artifact.verify.verdicts import WORDS

VERDICT_COLUMNS = (*COLUMNS, "expected", "tolerance", "verdict", "note", "decisive")
CLAIM_COLUMNS = ("paper", "claim", "model", "status", "evidence", "cells", "papers_test", "place")


def claim_rows(review: Review) -> list[dict[str, Any]]:
    def row(each: ClaimResult) -> tuple:
        cells = " ".join(f"{cell.exhibit}/{cell.name}" for cell in each.cells)
        return (
            each.claim.paper,
            each.claim.number,
            each.model,
            each.status,
            wording.evidence_of_both_tests(each),
            cells,
            each.papers_test,
            each.place,
        )

    return [dict(zip(CLAIM_COLUMNS, row(each), strict=True)) for each in review.claims]


def metrics(review: Review) -> dict[str, Any]:
    """The counts that `dvc metrics diff` compares."""
    verdicts: dict[str, Any] = {}
    for (paper, standing, dtype), counted in review.counts.items():
        verdicts.setdefault(paper, {}).setdefault(standing, {})[dtype] = {word: counted[word] for word in WORDS}
    claims = Counter(sorted(finding.status for finding in review.claims))
    papers_tests = Counter(sorted(finding.papers_test for finding in review.claims))
    return {"cells": len(review.cells), "verdicts": verdicts, "claims": claims, "papers_tests": papers_tests}


def as_json(review: Review) -> str:
    return json.dumps(
        {
            "profile": review.workspace.name,
            "exit_code": review.exit_code,
            "counts": metrics(review)["verdicts"],
            "caveats": [*remarks.caveats(review), *remarks.provenance(review), *remarks.cautions(review)],
            "changed_parameters": [departure._asdict() for departure in review.departures],
            "unmatched": [{name: cell.row()[name] for name in KEY_COLUMNS} for cell in review.unmatched],
            "unmeasured": [task._asdict() | absence._asdict() for task, absence in review.unmeasured.items()],
            "claims": claim_rows(review),
            "verdicts": [dict.fromkeys(VERDICT_COLUMNS, "") | verdict.row() for verdict in review.verdicts],
        }
    )


def write_all(review: Review, folder: Path) -> None:
    to = report_files(review.workspace, folder)
    files.write(to.cells, rows_text(COLUMNS, (cell.row() for cell in (*review.cells, *review.checks))))
    files.write(to.verdicts, rows_text(VERDICT_COLUMNS, (verdict.row() for verdict in review.verdicts)))
    files.write(to.claims, rows_text(CLAIM_COLUMNS, claim_rows(review)))
    files.write(to.metrics, json.dumps(metrics(review), indent=2) + "\n")
    shown = sections(review)
    files.write(to.page, page(review, shown))
    if folder == review.workspace.tables:
        for path, text in pages(review, shown, [(run, sections(run)) for run in _recorded_beside(review)]).items():
            files.write(path, text)


def _recorded_beside(review: Review) -> list[Review]:
    """A clone's RESULTS.md also shows the other profiles that have a reference, as they were recorded."""
    workspace = review.workspace
    if results_page(workspace) != (CLONE and CLONE / "RESULTS.md"):
        return []
    names = (name for name, profile in workspace.params.profiles.items() if profile.expected == "reference")
    others = (replace(workspace, name=name) for name in names if name != workspace.name)
    return [Review.of_file(each, path) for each in others if (path := each.tables / "cells.csv").exists()]


def rebuild(review: Review) -> ReportFiles:
    """Write all that follows from the cells."""
    workspace = review.workspace
    for name in review.selected:
        rendering = rendering_of(review, name)
        if rendering.cells or rendering.not_applicable or not rendering.exhibit.reads:
            with tolerating_faults(review, name, outputs(workspace, rendering.exhibit)):
                rendering.write()
    write_all(review, folder := folder_of_cells(review, any_selection=False))
    return report_files(workspace, folder)
