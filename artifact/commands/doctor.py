"""`artifact doctor`."""

from typer import Exit

from artifact.commands.options import Dtype, Headline, Models, Params, Profile, Revision, Workdir, select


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

    selection = select(
        profile, headline=headline, models=model, dtype=dtype, workdir=workdir, params=params, revision=revision
    )
    raise Exit(driver.doctor(selection))
