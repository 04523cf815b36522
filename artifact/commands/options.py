"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from artifact.pipeline.selection import Selection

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
Prefix = Annotated[str | None, Option(metavar="TEXT", help="Opens your own model's replies where P(n) is read.")]
Force = Annotated[bool, Option("--force", help="Run every stage, also those that are current.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be measured, and stop.")]
Strict = Annotated[bool, Option("--strict", help="Count supporting cells and fp32, and fail near-tie and disputed.")]


def select(profile: str | None, *, why: str = "as asked", stderr: bool = False, **flags: Any) -> "Selection":
    """Return the selection, and print which profile it has and why."""
    from artifact.pipeline.selection import Selection, default_profile
    from artifact.report.terminal import say

    profile, why = (profile, why) if profile else default_profile()
    say(f"Profile: {profile} ({why}).", stderr)
    return Selection(profile, **{name: value for name, value in flags.items() if value is not None})
