"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Exit, Option

from artifact.errors import UsageError, exiting_cleanly
from artifact.pipeline.process import hurry

if TYPE_CHECKING:
    from artifact.pipeline.selection import Selection

app = typer.Typer(
    help="Reruns two papers on how language models count, and checks every published value.",
    epilog="Exit codes: 0 all ran and agrees; 1 a value differs; 2 bad usage or input; 3 incomplete.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SEVERAL = ("--only", "--model", "--seed")  # Each takes any number of values.
Profile = Annotated[
    str | None, Option(metavar="NAME", help="paper, small or smoke. Default: paper on a GPU, or small.")
]
Only = Annotated[list[str] | None, Option(metavar="EXHIBIT...", help="Only these exhibits, as `list` names them.")]
Headline = Annotated[bool, Option("--headline", help="bf16, and only the exhibits that set the exit code.")]
Models = Annotated[
    list[str] | None,
    Option(metavar="KEY...", help="Some of the profile's models, or one Hub id or folder of your own."),
]
Dtype = Annotated[str | None, Option(metavar="bf16|fp32|all", help="The precision, if not the profile's.")]
Seeds = Annotated[list[int] | None, Option(metavar="N...", help="The seeds, if not the profile's.")]
Workdir = Annotated[Path | None, Option(metavar="DIR", help="The folder of this selection's files.")]
Params = Annotated[Path | None, Option(metavar="FILE", help="An edited copy of params.yaml.")]
Revision = Annotated[str | None, Option(metavar="REV", help="The branch, tag or commit of your own model.")]
Prefix = Annotated[str | None, Option(metavar="TEXT", help="Opens your own model's replies in countscope.")]
Force = Annotated[bool, Option("--force", help="Run every stage, also those that are current.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be measured, and stop.")]
Strict = Annotated[bool, Option("--strict", help="Count supporting cells and fp32, and fail near-tie and disputed.")]


def _select(profile: str | None, *, why: str = "as asked", stderr: bool = False, **flags: Any) -> "Selection":
    """The first line printed says which profile, and why."""
    from artifact.pipeline.selection import Selection, default_profile
    from artifact.report.terminal import say

    profile, why = (profile, why) if profile else default_profile()
    say(f"Profile: {profile} ({why}).", stderr)
    return Selection(profile, **{name: value for name, value in flags.items() if value is not None})


@app.command()
def reproduce(
    profile: Profile = None,
    only: Only = None,
    headline: Headline = False,
    model: Models = None,
    dtype: Dtype = None,
    seed: Seeds = None,
    workdir: Workdir = None,
    params: Params = None,
    revision: Revision = None,
    answer_prefix: Prefix = None,
    force: Force = False,
    dry_run: DryRun = False,
    strict: Strict = False,
) -> None:
    """Measure, make every table and figure, diff the values and write the report."""
    own = {"revision": revision, "answer_prefix": answer_prefix}
    where = {"workdir": workdir, "params": params}
    chosen = {"only": only, "headline": headline, "models": model, "dtype": dtype, "seeds": seed}
    _run(_select(profile, **chosen, **where, **own), force, dry_run, strict)  # type: ignore[arg-type]


@app.command()
def rehearse(
    full_size: Annotated[bool, Option("--full-size", help="The real widths and samples. Needs a GPU.")] = False,
    only: Only = None,
    headline: Headline = False,
    model: Models = None,
    dtype: Dtype = None,
    seed: Seeds = None,
    workdir: Workdir = None,
    params: Params = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Run the paper profile on random-weight models of the checkpoints' classes."""
    selection = _select(
        "paper",
        why="a rehearsal on random weights",
        rehearsal="full-size" if full_size else "narrow",
        only=only,
        headline=headline,
        models=model,
        dtype=dtype,
        seeds=seed,
        workdir=workdir,
        params=params,
    )
    _run(selection, force, dry_run)


def _run(selection: "Selection", force: bool, dry_run: bool, strict: bool = False) -> None:
    from artifact.pipeline import driver

    if dry_run:
        driver.dry_run(selection, force)
    else:
        raise Exit(driver.reproduce(selection, force, strict))


@app.command()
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
    from artifact.exhibits.results import Results
    from artifact.pipeline.selection import profile_of
    from artifact.report import files, terminal
    from artifact.verify.review import Review

    if cells and (model or dtype or workdir):
        raise UsageError("--cells is judged as a whole, or by --only. Leave out --model, --dtype and --workdir.")
    selection = _select(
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


@app.command("list")
def list_exhibits(profile: Profile = None, params: Params = None) -> None:
    """Every exhibit, with its DVC stage, models and expected time."""
    from artifact.report.listing import list_exhibits

    list_exhibits(_select(profile, params=params).workspace())


@app.command()
def doctor(
    profile: Profile = None,
    headline: Headline = False,
    model: Models = None,
    dtype: Dtype = None,
    workdir: Workdir = None,
    params: Params = None,
    revision: Revision = None,
) -> None:
    """Check the device, driver, memory, disk and access to each checkpoint."""
    from artifact.pipeline import driver

    selection = _select(
        profile, headline=headline, models=model, dtype=dtype, workdir=workdir, params=params, revision=revision
    )
    raise Exit(driver.doctor(selection))


@app.command()
def record(only: Only = None, dtype: Dtype = None, workdir: Workdir = None) -> None:
    """Make a finished run of small, or some of its exhibits, the reference for its precision."""
    from artifact.pipeline.record import record
    from artifact.verify.expected import REFERENCE

    selection = _select("small", why="the one with a reference", only=only, dtype=dtype, workdir=workdir)
    count = record(selection.workspace(), selection.only)
    print(f"Recorded {count} cells in {REFERENCE}. Run `artifact reproduce` to draw them into the figures.")


@app.command()
def pipeline() -> None:
    """Rewrite a clone's dvc.yaml, after an edit to params.yaml or to the exhibits."""
    from artifact.pipeline.selection import rewrite_tracked_pipeline

    print(f"Wrote {rewrite_tracked_pipeline()}.")


def spread(arguments: list[str]) -> list[str]:
    """`--only a b` as `--only a --only b`, which is how typer takes several values."""
    spelled: list[str] = []
    flag = ""
    for argument in arguments:
        if argument.startswith("-"):
            flag = argument.partition("=")[0]
        elif flag in SEVERAL and spelled[-1] != flag:
            spelled.append(flag)
        spelled.append(argument)
    return spelled


def main() -> None:
    hurry()
    with exiting_cleanly():
        app(spread(sys.argv[1:]), prog_name="artifact")
