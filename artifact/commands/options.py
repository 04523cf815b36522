"""The flags that several commands share."""

from collections.abc import Callable, Collection
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from artifact.pipeline.selection import Selection

Flags = dict[str, Any]
OnlyFlag = Annotated[list[str] | None, Option(metavar="EXHIBIT...", help="Only these tables and figures. See `list`.")]
DtypeFlag = Annotated[str | None, Option(metavar="bf16|fp32|all", help="The precision. Default: the profile's.")]
SeedFlag = Annotated[list[int] | None, Option("--seed", metavar="N...", help="Random seeds. Default: the profile's.")]
WorkdirFlag = Annotated[Path | None, Option(metavar="DIR", help="The folder that holds the run's results.")]
ParamsFlag = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of changes to params.yaml, or a copy.")]
RevisionFlag = Annotated[str | None, Option(metavar="REV", help="The branch, tag or commit of your own Hub model.")]
TokenizerFlag = Annotated[str | None, Option(metavar="ID|DIR", help="A tokenizer for your own model, if it lacks one.")]
StrictFlag = Annotated[bool, Option("--strict", help="Let every value decide the exit code, and require a match.")]


def _selection_flags(
    profile: Annotated[
        str | None,
        Option(metavar="NAME", help="A set of models and sample sizes. Default: paper with a GPU, otherwise small."),
    ] = None,
    only: OnlyFlag = None,
    headline: Annotated[
        bool, Option("--headline", help="Only the results that decide the exit code, in bf16.")
    ] = False,
    all_controls: Annotated[
        bool, Option("--all-controls", help="In the profile small, add the control experiments that no claim needs.")
    ] = False,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="MODEL...", help="Models of params.yaml, or your own: ID[@REVISION] or a folder."),
    ] = None,
    dtype: DtypeFlag = None,
    seeds: SeedFlag = None,
    workdir: WorkdirFlag = None,
    params: ParamsFlag = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE...", help="Change single values of params.yaml.")
    ] = None,
    revision: RevisionFlag = None,
    tokenizer: TokenizerFlag = None,
    answer_prefix: Annotated[
        str | None, Option(metavar="TEXT", help="Text that starts your own model's reply, before the number is scored.")
    ] = None,
) -> None:
    """Declare the flags that choose what a run measures. Only the signature is used."""


def naming_a_run(command: Callable[..., None], without: Collection[str] = ()) -> Callable[..., None]:
    """Give a command the flags that choose a run, apart from those named in `without`.

    The command receives their values as a dict in its first argument, ready for `select(**flags)`.
    """
    shared = {name: flag for name, flag in signature(_selection_flags).parameters.items() if name not in without}
    _, *extra = signature(command).parameters.values()

    def with_flags(**given: Any) -> None:
        flags = {name: given.pop(name) for name in shared}
        command(flags, **given)

    # typer reads a command's flags from its signature and annotations.
    parameters = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in (*shared.values(), *extra)]
    vars(with_flags).update(__signature__=Signature(parameters))
    with_flags.__name__, with_flags.__doc__ = command.__name__, command.__doc__
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def select(profile: str | None, *, why: str = "as asked", stderr: bool = False, **flags: Any) -> "Selection":
    """Turn the flags into a `Selection`, and print which profile it has and why."""
    from artifact.catalog.settings import require_flags_hold
    from artifact.pipeline.selection import Selection, default_profile
    from artifact.report.terminal import say

    profile, why = (profile, why) if profile else default_profile()
    say(f"Profile: {profile} ({why}).", stderr)
    selection = Selection(profile, **{name: value for name, value in flags.items() if value is not None})
    require_flags_hold(selection.settings, selection.answer_prefix, selection.revision, selection.tokenizer)
    return selection
