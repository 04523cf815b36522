"""`artifact record`: saving a finished run under `recorded/`, and deriving the committed results from what is there.

The reference values, the tables, the figures and the pages are all derived from the recorded measurements and never
from the run itself. So they can be derived again after a change to the code, without running a model.
"""

from collections.abc import Sequence

from artifact.base import files
from artifact.base.csv_io import rows_text
from artifact.base.errors import CannotRunError, UsageError
from artifact.base.paths import CLONE, DATA
from artifact.base.schema import DTYPES
from artifact.catalog import params_file
from artifact.catalog.papers import EXHIBITS
from artifact.report import run_files
from artifact.report.terminal import say
from artifact.store import recorded
from artifact.store.discovery import measured_profiles, recorded_workspaces, workspaces_in
from artifact.store.expected import REFERENCE
from artifact.store.results import Results, available_exhibits
from artifact.store.workspace import Workspace
from artifact.study.cells import COLUMNS, Cell
from artifact.study.params import Params
from artifact.verify.changed_params import departures
from artifact.verify.review import Review


def record(workspace: Workspace, only: Sequence[str] = ()) -> None:
    """Copy a run's measurements into its profile's recording. Those of other experiments and precisions stay."""
    if workspace.profile.expected != "reference" or workspace.name not in recorded.PROFILES:
        raise UsageError(f"The profile '{workspace.name}' has no reference. Record small or followup.")
    shipped = _shipped_params(workspace.name)
    last = workspaces_in(workspace.root, workspace.name) if workspace.name in measured_profiles(workspace.root) else []
    for run in [workspace, *last]:
        _require_unchanged(run.params, run.name)
    review = Review.of(results := Results(workspace), only)
    if review.unmeasured:
        task, absence = next(iter(review.unmeasured.items()))
        raise CannotRunError(f"Only what is fully measured is recorded, and this run lacks {task}. {absence.reason}")
    experiments = {name for exhibit in review.selected for name in EXHIBITS[exhibit].reads}
    chosen = {task: stored for task, stored in results.measurements.items() if task.experiment in experiments}
    recorded.save(workspace.name, shipped, chosen)
    say(f"Recorded {len(chosen)} measurements in {recorded.RECORDED / workspace.name}.")


def rebuild() -> None:
    """Derive the reference from the recorded measurements, and then the committed tables, figures and pages."""
    if not (profiles := [name for name in recorded.PROFILES if measured_profiles(recorded.RECORDED / name)]):
        raise CannotRunError(f"{recorded.RECORDED} holds no measurement. Run `artifact reproduce`, and record that.")
    for name in profiles:
        recorded.save(name, _shipped_params(name), {})
    # The reference is written first, because a process reads it only once, when it first needs an expected value.
    cells = reference_cells()
    files.write(REFERENCE, rows_text(COLUMNS, (cell.row() for cell in cells)))
    say(f"Derived {len(cells)} cells from the recorded measurements, and wrote them to {REFERENCE}.")
    reviews = [Review.of(Results(workspace, stale_too=True)) for workspace in recorded_workspaces(elsewhere=CLONE)]
    if not any(map(run_files.is_written_up, reviews)) or any(review.unmeasured for review in reviews):
        say(
            "The tables, figures and pages were left as they are, because they need complete recordings, in which "
            "small has fp32 and --all-controls."
        )
        return
    run_files.rebuild_together(reviews, html=False)
    if faults := [f"{name} ({fault})" for review in reviews for name, fault in review.undrawn.items()]:
        raise CannotRunError(f"These exhibits could not be made: {'; '.join(faults)}.")
    say(f"Wrote RESULTS.md, and the tables, figures and pages of {' and '.join(profiles)}.")


def reference_cells() -> list[Cell]:
    """Return every cell that the recorded measurements give, ordered by precision and then by exhibit."""
    cells = []
    for dtype in DTYPES:
        for workspace in recorded_workspaces(dtype=dtype):
            results = Results(workspace, stale_too=True)
            if damaged := [why for why in map(results.absence, workspace.tasks()) if why and why.damaged]:
                raise CannotRunError(damaged[0].reason)
            derived = (cell for name in available_exhibits(workspace) for cell in results.cells(EXHIBITS[name]))
            cells += [cell for cell in derived if cell.dtype == dtype]
    return sorted(cells, key=lambda cell: (DTYPES.index(cell.dtype), list(EXHIBITS).index(cell.exhibit)))


def _shipped_params(profile: str) -> Params:
    params = params_file.load(DATA / "params.yaml")
    _require_unchanged(params, profile)
    return params


def _require_unchanged(params: Params, profile: str) -> None:
    if changes := [str(change) for change in departures(params, profile) if not change.parameter.endswith(".dtypes")]:
        raise UsageError(
            f"A run with changed parameters is no reference: {'; '.join(changes)}. Undo that, or ship the change by "
            "copying params.yaml to paper_tables/reference/."
        )
