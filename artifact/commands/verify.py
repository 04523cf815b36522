"""`artifact verify`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from artifact.base.errors import UsageError
from artifact.commands.options import Flags, Strict, naming_a_run, select


@naming_a_run
def verify(
    flags: Flags,
    cells: Annotated[Path | None, Option(metavar="FILE", help="Anyone's cells.csv, and not what was measured.")] = None,
    strict: Strict = False,
    json: Annotated[bool, Option("--json", help="Print every verdict as JSON.")] = False,
) -> None:
    """Diff what was measured against the expected values. Runs no model."""
    from artifact.pipeline.selection import profile_of
    from artifact.report import run_files, terminal
    from artifact.store.cells_file import read_cells
    from artifact.store.results import Results
    from artifact.verify.review import Review

    if cells and (flags["models"] or flags["dtype"] or flags["workdir"]):
        raise UsageError("--cells is judged as a whole, or by --only. Leave out --model, --dtype and --workdir.")
    why = "as asked" if flags["profile"] else "the file has its models"
    held = read_cells(cells).values() if cells else ()
    if cells:
        flags["profile"] = flags["profile"] or profile_of(held, flags["params"])
    selection = select(why=why, stderr=json, **flags)
    workspace = selection.workspace()
    exhibits = selection.exhibits(workspace, {cell.exhibit for cell in held} if cells else None)
    review = (
        Review.of_file(workspace, cells, exhibits, strict) if cells else Review.of(Results(workspace), exhibits, strict)
    )
    last = workspace.results / "command"
    if review.unmeasured and flags["workdir"] and last.exists() and (ran := last.read_text()) != selection.command():
        terminal.say(f"This folder's last run was `{ran}`. To judge that run, give verify its flags.", stderr=json)
    if json:
        print(run_files.as_json(review))
    else:
        terminal.summary(review, review.exit_code)
    raise Exit(review.exit_code)
