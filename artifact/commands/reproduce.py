"""`artifact reproduce`."""

from typing import TYPE_CHECKING

from typer import Exit

from artifact.commands.options import (
    DryRun,
    Dtype,
    Force,
    Headline,
    Models,
    Only,
    Params,
    Prefix,
    Profile,
    Revision,
    Seeds,
    Strict,
    Workdir,
    select,
)

if TYPE_CHECKING:
    from artifact.pipeline.selection import Selection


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
    run(select(profile, **chosen, **where, **own), force, dry_run, strict)  # type: ignore[arg-type]


def run(selection: "Selection", force: bool, dry_run: bool, strict: bool = False) -> None:
    from artifact.pipeline import driver

    if dry_run:
        driver.dry_run(selection, force)
    else:
        raise Exit(driver.reproduce(selection, force, strict))
