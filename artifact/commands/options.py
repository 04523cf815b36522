"""The flags that several commands share."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from artifact.pipeline.selection import Selection

Flags = dict[str, Any]
Profile = Annotated[str | None, Option(metavar="NAME", help="One in params.yaml. Default: paper on a GPU, or small.")]
Only = Annotated[list[str] | None, Option(metavar="EXHIBIT...", help="Only these exhibits, as `list` names them.")]
Headline = Annotated[bool, Option("--headline", help="bf16, and only the exhibits that set the exit code.")]
AllControls = Annotated[bool, Option("--all-controls", help="In small, also the controls that no claim reads.")]
Models = Annotated[
    list[str] | None,
    Option(metavar="MODEL...", help="Keys of params.yaml, Hub ids (ID or ID@REVISION) and folders."),
]
Dtype = Annotated[str | None, Option(metavar="bf16|fp32|all", help="The precision, if not the profile's.")]
Seeds = Annotated[list[int] | None, Option(metavar="N...", help="The seeds, if not the profile's.")]
Workdir = Annotated[Path | None, Option(metavar="DIR", help="The folder of this selection's files.")]
Params = Annotated[Path | None, Option(metavar="FILE", help="Changes to params.yaml, or a whole copy.")]
Revision = Annotated[str | None, Option(metavar="REV", help="The branch, tag or commit of your own model.")]
Prefix = Annotated[str | None, Option(metavar="TEXT", help="Opens your own model's replies where P(n) is read.")]
Tokenizer = Annotated[str | None, Option(metavar="ID|DIR", help="Your own model's tokenizer, if it lacks one.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE...", help="Changes to single parameters.")]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", help="Measure N stages at a time, each on a GPU or its share of the cores.")
]
Slurm = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE...", help="Measure in a Slurm job array, with these options of sbatch.")
]
Force = Annotated[bool, Option("--force", help="Run every stage, also those that are current.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be measured, and stop.")]
Strict = Annotated[bool, Option("--strict", help="Count every cell, and fail all that is not a plain match.")]


def select(profile: str | None, *, why: str = "as asked", stderr: bool = False, **flags: Any) -> "Selection":
    """Return the selection, and print which profile it has and why."""
    from artifact.catalog.settings import require_flags_hold
    from artifact.pipeline.selection import Selection, default_profile
    from artifact.report.terminal import say

    profile, why = (profile, why) if profile else default_profile()
    say(f"Profile: {profile} ({why}).", stderr)
    selection = Selection(profile, **{name: value for name, value in flags.items() if value is not None})
    require_flags_hold(selection.settings, selection.answer_prefix, selection.revision, selection.tokenizer)
    return selection


def selection_flags(
    profile: Profile = None,
    only: Only = None,
    headline: Headline = False,
    all_controls: AllControls = False,
    model: Models = None,
    dtype: Dtype = None,
    seed: Seeds = None,
    workdir: Workdir = None,
    params: Params = None,
    settings: Set = None,
    revision: Revision = None,
    tokenizer: Tokenizer = None,
    answer_prefix: Prefix = None,
) -> None:
    """The flags that name a run."""


def naming_a_run(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those flags. It gets them as its first argument, in the names that `select` takes."""
    shared = signature(selection_flags).parameters
    own = list(signature(command).parameters.values())[1:]

    def with_flags(**given: Any) -> None:
        flags = {name: given.pop(name) for name in shared}
        flags["models"], flags["seeds"] = flags.pop("model"), flags.pop("seed")
        command(flags, **given)

    every = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in (*shared.values(), *own)]
    vars(with_flags).update(__signature__=Signature(every))
    with_flags.__name__, with_flags.__doc__ = command.__name__, command.__doc__
    with_flags.__annotations__ = {each.name: each.annotation for each in every}
    return with_flags
