"""`artifact record`: make a finished run of `small` the reference for its precisions."""

from artifact import files
from artifact.errors import CannotRunError, UsageError
from artifact.exhibits.cells import COLUMNS
from artifact.exhibits.results import Results
from artifact.paths import CLONE
from artifact.pipeline import timings
from artifact.pipeline.workspace import Workspace
from artifact.report.files import rows_text
from artifact.schema import DTYPES
from artifact.verify.expected import REFERENCE
from artifact.verify.records import read_cells
from artifact.verify.review import Review


def record(workspace: Workspace) -> int:
    """Returns how many cells were recorded. Those of the other precision stay."""
    if CLONE is None:
        raise UsageError("The reference is part of the source. Record it in a clone.")
    review, dtypes = Review.of(Results(workspace)), workspace.profile.dtypes
    for task, absence in review.unmeasured.items():
        raise CannotRunError(f"Only a whole run is recorded, and this one lacks {task}. {absence.reason}")
    new = [cell for cell in review.cells if cell.dtype in dtypes]
    kept = [cell for cell in read_cells(REFERENCE).values() if cell.dtype not in dtypes]
    cells = sorted([*new, *kept], key=lambda cell: DTYPES.index(cell.dtype))
    files.write(REFERENCE, rows_text(COLUMNS, (cell.row() for cell in cells)))
    manifests = {task: workspace.manifest(task) for task in workspace.tasks()}
    timings.store(workspace.name, {task: manifest["seconds"] for task, manifest in manifests.items() if manifest})
    return len(new)
