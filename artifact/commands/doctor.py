"""`artifact doctor`."""

from typer import Exit

from artifact.commands.options import Flags, naming_a_run, select


@naming_a_run
def doctor(flags: Flags) -> None:
    """Check the device, driver, memory, disk and access to each checkpoint, and estimate the time."""
    from artifact.pipeline import preparation

    raise Exit(preparation.doctor(select(**flags)))
