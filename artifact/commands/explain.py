"""`artifact explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from artifact.base.errors import CannotRunError, require_known
from artifact.base.paths import CLONE
from artifact.commands.options import Workdir

if TYPE_CHECKING:
    from artifact.verify.review import Review


def explain(
    exhibit: Annotated[str, Argument(help="As `list` names it.")],
    cell: Annotated[str | None, Argument(help="Leave it out to list the exhibit's cells.")] = None,
    model: Annotated[str | None, Option(metavar="KEY", help="Only this model's.")] = None,
    workdir: Workdir = None,
    profile: Annotated[str | None, Option(metavar="NAME", help="Only this profile's.")] = None,
    rows: Annotated[int, Option(min=0, metavar="N", help="How many rows to show.")] = 10,
) -> None:
    """Trace one number back to its rows, prompts and functions. Runs no model."""
    from artifact.catalog.papers import EXHIBITS
    from artifact.report import explanation, remarks
    from artifact.report.terminal import say

    require_known("exhibit", exhibit, EXHIBITS)
    review = _latest_run(exhibit, model, workdir, profile)
    say(f"{EXHIBITS[exhibit].number}. {EXHIBITS[exhibit].caption}\nFrom {review.workspace.results}.")
    for line in remarks.provenance(review):
        say(line)
    cells = [each for each in review.cells if model in (None, each.model)]
    if cell is None:
        explanation.list_cells(review, cells)
        return
    require_known(f"cell of {exhibit} named", cell, [each.name for each in cells])
    for each in (each for each in cells if each.name == cell):
        explanation.explain(review, each, rows)


def _latest_run(exhibit: str, model: str | None, workdir: Path | None, profile: str | None) -> "Review":
    """Return the review of the first workspace that has the exhibit: the clone's own, then the latest under runs/."""
    from artifact.store.discovery import measured_profiles, workspaces_in
    from artifact.store.results import Results
    from artifact.verify.review import Review

    home, reasons = CLONE or Path.cwd(), []
    runs = sorted(home.glob("runs/*/params.yaml"), key=lambda path: path.stat().st_mtime, reverse=True)
    for root in [workdir] if workdir else [home, *(path.parent for path in runs)]:
        for workspace in workspaces_in(root) if workdir or measured_profiles(root) else ():
            if workdir and model:
                require_known("model", model, workspace.params.models)
            if profile in (None, workspace.name):
                review = Review.of(Results(workspace, stale_too=True), [exhibit])
                if any(model in (None, cell.model) for cell in review.cells):
                    return review
                reasons += [absence.reason for absence in review.unmeasured.values() if absence.damaged]
    remedy = f"Run `artifact reproduce --only {exhibit}`, or name another folder with --workdir."
    raise CannotRunError(
        next(iter(reasons), f"There is no measured cell of {exhibit}{f' for {model}' if model else ''} here. {remedy}")
    )
