"""`artifact report`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from artifact.base.errors import CannotRunError, UsageError, require_known
from artifact.commands.options import Only, Params, Seeds, Strict, select

if TYPE_CHECKING:
    from artifact.verify.review import Review


def report(
    workspace: Annotated[Path | None, Argument(help="A clone, or a folder that a run wrote.")] = None,
    cells: Annotated[Path | None, Option(metavar="FILE", help="Anyone's cells.csv, in place of a workspace.")] = None,
    workdir: Annotated[Path | None, Option(metavar="DIR", help="Write here, and not in the workspace.")] = None,
    profile: Annotated[str | None, Option(metavar="NAME", help="Default: all that the workspace or file has.")] = None,
    only: Only = None,
    seed: Seeds = None,
    params: Params = None,
    strict: Strict = False,
) -> None:
    """Rebuild the cells, tables, figures, verdicts and page from what is stored, whichever release stored it."""
    from artifact.catalog.papers import EXHIBITS
    from artifact.pipeline.selection import profile_of
    from artifact.report.paths import claim_for_report
    from artifact.store.cells_file import read_cells
    from artifact.store.discovery import workspaces_in
    from artifact.store.results import Results
    from artifact.verify.review import Review

    names = [require_known("exhibit", name, EXHIBITS) for name in only or ()]
    if cells and not workspace:
        why = "as asked" if profile else "the file has its models"
        profile = profile or profile_of(read_cells(cells).values(), params)
        chosen = select(profile, why=why, seeds=seed, params=params).workspace()
        chosen = replace(chosen, elsewhere=(workdir or Path("runs") / f"report-{cells.stem}").resolve())
        reviews = [Review.of_file(chosen, cells, names, strict)]
    elif workspace and not (cells or seed or params):
        found = workspaces_in(workspace, profile, workdir)
        reviews = [Review.of(Results(each, stale_too=True), names, strict) for each in found]
    else:
        raise UsageError("Give either a workspace, which has its own seeds and parameters, or --cells FILE.")
    if not reviews:
        raise CannotRunError(f"{workspace} holds no measurement. Run `artifact reproduce`.")
    for review in reviews:
        claim_for_report(review.workspace, from_file=review.results is None)
    raise Exit(max(_write(review, cells) for review in reviews))


def _write(review: "Review", source: Path | None) -> int:
    from artifact.report import paths, run_files, terminal

    with paths.guarding_outputs(review, source):
        written = run_files.rebuild(review)
    terminal.summary(review, review.exit_code, written)
    return review.exit_code
