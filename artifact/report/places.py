"""What the report reads and writes, apart from measurements."""

from pathlib import Path
from typing import NamedTuple

from artifact.base.paths import DATA
from artifact.store.workspace import Workspace

CHOICES = DATA / "docs" / "choices.md"


class ReportFiles(NamedTuple):
    cells: Path
    verdicts: Path
    claims: Path
    page: Path
    metrics: Path


def report_files(workspace: Workspace, folder: Path) -> ReportFiles:
    tables = (folder / f"{name}.csv" for name in ("cells", "verdicts", "claims"))
    return ReportFiles(*tables, workspace.results / "report.html", folder / "metrics.json")  # type: ignore[call-arg]
