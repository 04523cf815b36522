"""`artifact record`: saving a finished run on the small models as the reference that later runs are compared with."""

from collections.abc import Sequence

from artifact.base import files
from artifact.base.csv_io import rows_text
from artifact.base.errors import CannotRunError, UsageError
from artifact.base.paths import CLONE
from artifact.base.schema import DTYPES
from artifact.catalog.papers import EXHIBITS
from artifact.store.cells_file import read_cells
from artifact.store.discovery import measured_profiles, workspaces_in
from artifact.store.expected import REFERENCE
from artifact.store.results import Results
from artifact.store.workspace import Workspace
from artifact.study.cells import COLUMNS
from artifact.verify.changed_params import departures
from artifact.verify.review import Review


def record(workspace: Workspace, only: Sequence[str] = ()) -> int:
    """Record the run's cells, and return their number. Cells of other exhibits and precisions are left as they are."""
    if CLONE is None:
        raise UsageError("The reference is part of the source. Record it in a clone.")
    if workspace.profile.expected != "reference":
        raise UsageError(f"The profile '{workspace.name}' has no reference. Record small or followup.")
    last = workspaces_in(workspace.root, workspace.name) if workspace.name in measured_profiles(workspace.root) else []
    changes = (change for run in [workspace, *last] for change in departures(run.params, run.name))
    if named := dict.fromkeys(str(change) for change in changes if not change.parameter.endswith(".dtypes")):
        raise UsageError(
            f"A run with changed parameters is no reference: {'; '.join(named)}. Undo that, or ship the change by "
            "copying params.yaml to paper_tables/reference/."
        )
    review = Review.of(Results(workspace), only)
    dtypes = workspace.profile.dtypes
    if review.unmeasured:
        task, absence = next(iter(review.unmeasured.items()))
        raise CannotRunError(f"Only what is fully measured is recorded, and this run lacks {task}. {absence.reason}")
    new = [cell for cell in review.cells if cell.dtype in dtypes]
    kept = [c for c in read_cells(REFERENCE).values() if c.dtype not in dtypes or c.exhibit not in review.selected]
    cells = sorted([*new, *kept], key=lambda cell: (DTYPES.index(cell.dtype), list(EXHIBITS).index(cell.exhibit)))
    files.write(REFERENCE, rows_text(COLUMNS, (cell.row() for cell in cells)))
    return len(new)
