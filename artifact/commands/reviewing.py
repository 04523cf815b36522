"""The commands that read stored results and run no model: `verify`, `report`, `explain` and `compare`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from artifact.base.errors import CannotRunError, UsageError, require_known
from artifact.base.paths import CLONE
from artifact.commands.options import Flags, OnlyFlag, ParamsFlag, SeedFlag, StrictFlag, naming_a_run, select

if TYPE_CHECKING:
    from artifact.base.schema import Dtype
    from artifact.study.cells import Cell
    from artifact.verify.review import Review

CellsFlag = Annotated[Path | None, Option(metavar="FILE", help="Take the values from this cells.csv, not from a run.")]


@naming_a_run
def verify(
    flags: Flags,
    cells: CellsFlag = None,
    strict: StrictFlag = False,
    json: Annotated[bool, Option("--json", help="Print the verdict on every value as JSON.")] = False,
) -> None:
    """Compare a run's values with the expected ones.

    Give it the flags that you gave `reproduce`. It runs no model.
    """
    from artifact.pipeline.selection import profile_of
    from artifact.report import run_files, terminal
    from artifact.report.summary import print_summary
    from artifact.store.cells_file import read_cells
    from artifact.store.results import Results
    from artifact.verify.review import Review

    if cells and (flags["models"] or flags["dtype"] or flags["workdir"]):
        raise UsageError("--cells is judged as a whole, or by --only. Leave out --model, --dtype and --workdir.")
    why = "as asked" if flags["profile"] else "the file has its models"
    in_file = read_cells(cells).values() if cells else ()
    if cells:
        flags["profile"] = flags["profile"] or profile_of(in_file, flags["params"])
    selection = select(why=why, stderr=json, **flags)
    workspace = selection.workspace()
    names = selection.exhibits(workspace, {cell.exhibit for cell in in_file} if cells else None)
    review = Review.of_file(workspace, cells, names, strict) if cells else Review.of(Results(workspace), names, strict)
    last = workspace.results / "command"
    if review.unmeasured and flags["workdir"] and last.exists() and (ran := last.read_text()) != selection.command():
        terminal.say(f"This folder's last run was `{ran}`. To judge that run, give verify its flags.", stderr=json)
    if json:
        print(run_files.as_json(review))
    else:
        print_summary(review, review.exit_code, command=selection.command())
    raise Exit(review.exit_code)


def report(
    workspace: Annotated[
        Path | None, Argument(help="recorded/small, recorded/followup, a clone, or a folder that a run wrote.")
    ] = None,
    cells: CellsFlag = None,
    workdir: Annotated[Path | None, Option(metavar="DIR", help="Write here instead of in the workspace.")] = None,
    profile: Annotated[
        str | None, Option(metavar="NAME", help="Only this profile. Default: all that were run.")
    ] = None,
    only: OnlyFlag = None,
    dtype: Annotated[
        str | None, Option(metavar="bf16|fp32", help="Which precision of a recorded run to read. Default: fp32.")
    ] = None,
    seeds: SeedFlag = None,
    params: ParamsFlag = None,
    strict: StrictFlag = False,
) -> None:
    """Rebuild the tables, figures and report of a run.

    This reads the stored measurements, even those of an earlier release, and runs no model. Give either WORKSPACE or
    --cells. The flags --seed and --params go only with --cells.

    `artifact report recorded/small` rebuilds the committed results from the raw measurements that we ship. It writes
    to a folder under runs/, unless you give --workdir.
    """
    from artifact.pipeline.selection import profile_of
    from artifact.report import paths, run_files
    from artifact.report.summary import print_summary
    from artifact.store.cells_file import read_cells
    from artifact.store.discovery import workspaces_in
    from artifact.store.results import Results
    from artifact.verify.review import Review

    names, precision = _known_exhibits(only), _known_precision(dtype)
    if cells and not workspace:
        why = "as asked" if profile else "the file has its models"
        profile = profile or profile_of(read_cells(cells).values(), params)
        chosen = select(profile, why=why, seeds=seeds, params=params).workspace()
        chosen = replace(chosen, elsewhere=(workdir or Path("runs") / f"report-{cells.stem}").resolve())
        reviews = [Review.of_file(chosen, cells, names, strict)]
    elif workspace and not (cells or seeds or params):
        measured = workspaces_in(workspace, profile, workdir, precision)
        reviews = [Review.of(Results(run, stale_too=True), names, strict) for run in measured]
    else:
        raise UsageError("Give either a workspace, which has its own seeds and parameters, or --cells FILE.")
    if not reviews:
        fix = "Run `artifact reproduce`, or read our recorded run with `artifact report recorded/small`."
        raise CannotRunError(f"{workspace} holds no measurement. {fix}")
    if dtype and not all(review.workspace.is_recorded for review in reviews):
        raise UsageError("--dtype chooses between the precisions of a recorded run. Any other run has its own.")
    if dtype and not any(review.cells for review in reviews):
        raise CannotRunError(f"{workspace} has no such measurement in {dtype}. Leave out --dtype.")
    reviews = [*_followup_beside(reviews[0]), *reviews]
    for review in reviews:  # Every folder is checked before anything is written.
        paths.claim_for_report(review.workspace, from_file=review.results is None)
    with paths.guarding_outputs(reviews, cells, run_files.writeup_figures(reviews)):
        written = run_files.rebuild_together(reviews)
    for review, outputs in zip(reviews, written, strict=True):
        print_summary(review, review.exit_code, outputs)
    raise Exit(max(review.exit_code for review in reviews))


def explain(
    exhibit: Annotated[str, Argument(help="A table or figure, by the name that `list` shows.")],
    cell: Annotated[str | None, Argument(help="The name of one value in it. Leave it out to list them.")] = None,
    model: Annotated[str | None, Option(metavar="KEY", help="Only this model's values.")] = None,
    dtype: Annotated[str | None, Option(metavar="bf16|fp32", help="Only the values in this precision.")] = None,
    workdir: Annotated[Path | None, Option(metavar="DIR", help="The run's folder. Default: search for it.")] = None,
    profile: Annotated[str | None, Option(metavar="NAME", help="Only a run of this profile, such as small.")] = None,
    rows: Annotated[int, Option(min=0, metavar="N", help="How many rows of raw data to show.")] = 10,
) -> None:
    """Show where one number came from.

    This prints the raw data, prompts and functions behind a value of a table or figure. It runs no model.

    It reads your own run if you have measured the table or figure, and otherwise our recorded run. To read ours in any
    case, give --workdir recorded/small.
    """
    from artifact.catalog.papers import EXHIBITS
    from artifact.report import explanation, remarks
    from artifact.report.terminal import say

    require_known("exhibit", exhibit, EXHIBITS)
    review, cells = _find_cells(exhibit, model, _known_precision(dtype), workdir, profile)
    if review.recorded and not workdir:
        say("No run of yours has these values, so they are read from our recorded run.")
    say(f"{EXHIBITS[exhibit].number}. {EXHIBITS[exhibit].caption}\nFrom {review.workspace.results}.")
    for line in remarks.provenance(review):
        say(line)
    if cell is None:
        explanation.list_cells(review, cells)
        return
    require_known(f"cell of {exhibit} named", cell, [candidate.name for candidate in cells])
    for candidate in cells:
        if candidate.name == cell:
            explanation.explain(review, candidate, rows)


def compare(
    workspaces: Annotated[list[Path], Argument(metavar="WORKSPACE...", help="Clones, or folders that runs wrote.")],
    workdir: Annotated[Path | None, Option(metavar="DIR", help="Where to write. Default: runs/compare.")] = None,
    only: OnlyFlag = None,
    model: Annotated[list[str] | None, Option(metavar="KEY...", help="Only these models.")] = None,
    title: Annotated[str, Option(metavar="TEXT", help="The heading of the report.")] = "Runs side by side",
) -> None:
    """Compare finished runs or models side by side.

    The report shows the verdict on each claim, curves by layer, results by model size or training step, and the values
    that differ. It runs no model.
    """
    from artifact.report import comparison as reporting
    from artifact.verify.comparison import Comparison

    folder = workdir or (CLONE or Path.cwd()) / "runs" / "compare"
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Give --workdir a folder.")
    reviews = _reviews_by_name(workspaces, _known_exhibits(only))
    known = [key for review in reviews.values() for key in review.workspace.profile.models.of()]
    damage = list(dict.fromkeys(reason for review in reviews.values() for reason in _damage(review)))
    comparison = Comparison.of(reviews, damage, [require_known("model", key, known) for key in model or ()])
    if len(comparison.runs) < 2:
        too_few = "A comparison needs two measured runs or models. Name another workspace."
        raise CannotRunError(" ".join([*damage, too_few]))
    reporting.write(comparison, folder, title)
    reporting.summary(comparison, folder)
    if damage:
        raise CannotRunError("A damaged measurement is left out of the comparison, as said above.")


def _known_exhibits(names: list[str] | None) -> list[str]:
    from artifact.catalog.papers import EXHIBITS

    return [require_known("exhibit", name, EXHIBITS) for name in names or ()]


def _known_precision(name: str | None) -> "Dtype | None":
    from artifact.base.schema import DTYPES

    return None if name is None else DTYPES[DTYPES.index(require_known("precision", name, DTYPES))]


def _followup_beside(review: "Review") -> list["Review"]:
    """Return the review of the recorded follow-up if this run gets the write-up, which shows the results of both."""
    from artifact.report.run_files import is_written_up
    from artifact.store.discovery import measured_profiles, workspaces_in
    from artifact.store.recorded import FOLLOWUP
    from artifact.store.results import Results
    from artifact.verify.review import Review

    root = review.workspace.root.with_name(FOLLOWUP) if is_written_up(review) else None
    runs = workspaces_in(root, elsewhere=review.workspace.out) if root and measured_profiles(root) else []
    return [Review.of(Results(run, stale_too=True), strict=review.strict) for run in runs if run.is_recorded]


def _damage(review: "Review") -> list[str]:
    """Return a sentence on each of a run's measurements that is damaged."""
    return [absence.reason for absence in review.unmeasured.values() if absence.damaged]


def _find_cells(
    exhibit: str, model: str | None, dtype: "Dtype | None", workdir: Path | None, profile: str | None
) -> tuple["Review", list["Cell"]]:
    """Return the first run that has the exhibit for this model and precision, and those cells.

    Without `workdir`, the order is the clone's own run, the runs under runs/ from the latest, and our recorded runs.
    """
    from artifact.store import recorded
    from artifact.store.discovery import measured_profiles, workspaces_in
    from artifact.store.results import Results
    from artifact.verify.review import Review

    home, damage = CLONE or Path.cwd(), list[str]()
    runs = sorted(home.glob("runs/*/params.yaml"), key=lambda path: path.stat().st_mtime, reverse=True)
    ours = [recorded.RECORDED / name for name in recorded.PROFILES]
    for root in [workdir] if workdir else filter(measured_profiles, [home, *(path.parent for path in runs), *ours]):
        if damage and root in ours:  # Our values must not hide that the user's are damaged.
            break
        for workspace in workspaces_in(root, dtype=dtype):
            if workdir and model:
                require_known("model", model, workspace.params.models)
            if profile in (None, workspace.name):
                review = Review.of(Results(workspace, stale_too=True), [exhibit])
                cells = [cell for cell in review.cells if model in (None, cell.model) and dtype in (None, cell.dtype)]
                if cells:
                    return review, cells
                damage += _damage(review)
    wanted = exhibit + (f" for {model}" if model else "") + (f" in {dtype}" if dtype else "")
    fix = f"Run `artifact reproduce --only {exhibit}`, or name another folder with --workdir."
    raise CannotRunError(damage[0] if damage else f"There is no measured cell of {wanted} here. {fix}")


def _reviews_by_name(folders: list[Path], only: list[str]) -> dict[str, "Review"]:
    """Review each measured profile of each folder. A folder is named by enough of its path to tell it from the rest."""
    from artifact.store.discovery import workspaces_in
    from artifact.store.recorded import located
    from artifact.store.results import Results
    from artifact.verify.review import Review

    roots, reviews = list(dict.fromkeys(located(folder).resolve() for folder in folders)), {}
    distinct = len({root.name for root in roots}) == len(roots)
    for root in roots:
        if not (workspaces := workspaces_in(root)):
            raise CannotRunError(f"{root} holds no measurement. Run `artifact reproduce` there.")
        label = root.name if distinct else str(root.relative_to(os.path.commonpath([path.parent for path in roots])))
        for workspace in workspaces:
            name = label if len(workspaces) == 1 else f"{label} ({workspace.name})"
            reviews[name] = Review.of(Results(workspace, stale_too=True), only)
    return reviews
