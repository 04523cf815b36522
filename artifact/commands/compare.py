"""`artifact compare`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from artifact.base.errors import CannotRunError, UsageError, require_known
from artifact.base.paths import CLONE
from artifact.commands.options import Only

if TYPE_CHECKING:
    from artifact.verify.review import Review


def compare(
    workspaces: Annotated[list[Path], Argument(metavar="WORKSPACE...", help="Clones, or folders that a run wrote.")],
    workdir: Annotated[Path | None, Option(metavar="DIR", help="Where to write. Default: runs/compare.")] = None,
    only: Only = None,
    model: Annotated[list[str] | None, Option(metavar="KEY...", help="Only these models.")] = None,
    title: Annotated[str, Option(metavar="TEXT", help="The page's heading.")] = "Runs side by side",
) -> None:
    """Set runs side by side: claims, curves by depth, measures by size or step, and moved cells. Runs no model."""
    from artifact.catalog.papers import EXHIBITS
    from artifact.report import comparison as reporting
    from artifact.verify.comparison import Comparison

    folder = workdir or (CLONE or Path.cwd()) / "runs" / "compare"
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Give --workdir a folder.")
    reviews = _reviews(workspaces, [require_known("exhibit", name, EXHIBITS) for name in only or ()])
    known = [key for review in reviews.values() for key in review.workspace.profile.models.of()]
    damage = dict.fromkeys(
        absence.reason for review in reviews.values() for absence in review.unmeasured.values() if absence.damaged
    )
    comparison = Comparison.of(reviews, list(damage), [require_known("model", key, known) for key in model or ()])
    if len(comparison.runs) < 2:
        raise CannotRunError(
            " ".join([*damage, "A comparison needs two measured runs or models. Name another workspace."])
        )
    reporting.write(comparison, folder, title)
    reporting.summary(comparison, folder)
    if damage:
        raise CannotRunError("A damaged measurement is left out of the comparison, as said above.")


def _reviews(folders: list[Path], only: list[str]) -> dict[str, "Review"]:
    """Return each measured profile of each folder, under the shortest path that tells the folder from the others."""
    from artifact.store.discovery import workspaces_in
    from artifact.store.results import Results
    from artifact.verify.review import Review

    roots, reviews = list(dict.fromkeys(folder.resolve() for folder in folders)), {}
    distinct = len({root.name for root in roots}) == len(roots)
    for root in roots:
        if not (found := workspaces_in(root)):
            raise CannotRunError(f"{root} holds no measurement. Run `artifact reproduce` there.")
        label = root.name if distinct else str(root.relative_to(os.path.commonpath([each.parent for each in roots])))
        for workspace in found:
            name = label if len(found) == 1 else f"{label} ({workspace.name})"
            reviews[name] = Review.of(Results(workspace, stale_too=True), only)
    return reviews
