"""`artifact verify`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from artifact.base.errors import UsageError
from artifact.commands.options import (
    Dtype,
    Headline,
    Models,
    Only,
    Params,
    Profile,
    Seeds,
    Strict,
    Workdir,
    select,
)


def verify(
    profile: Profile = None,
    cells: Annotated[Path | None, Option(metavar="FILE", help="Anyone's cells.csv, and not what was measured.")] = None,
    only: Only = None,
    headline: Headline = False,
    model: Models = None,
    dtype: Dtype = None,
    seed: Seeds = None,
    workdir: Workdir = None,
    params: Params = None,
    strict: Strict = False,
    json: Annotated[bool, Option("--json", help="Print every verdict as JSON.")] = False,
) -> None:
    """Diff what was measured against the expected values. Runs no model."""
    from artifact.pipeline.selection import profile_of
    from artifact.report import files, terminal
    from artifact.store.results import Results
    from artifact.verify.review import Review

    if cells and (model or dtype or workdir):
        raise UsageError("--cells is judged as a whole, or by --only. Leave out --model, --dtype and --workdir.")
    selection = select(
        profile or (profile_of(cells, params) if cells else None),
        why="as asked" if profile else "the file has its models",
        stderr=json,
        only=only,
        headline=headline,
        models=model,
        dtype=dtype,
        seeds=seed,
        workdir=workdir,
        params=params,
    )
    workspace = selection.workspace()
    exhibits = selection.exhibits(workspace)
    review = (
        Review.of_file(workspace, cells, exhibits, strict) if cells else Review.of(Results(workspace), exhibits, strict)
    )
    if json:
        print(files.as_json(review))
    else:
        terminal.summary(review, review.exit_code)
    raise Exit(review.exit_code)
