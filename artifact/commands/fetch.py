"""`artifact fetch`."""

from typer import Exit

from artifact.commands.options import Flags, naming_a_run, select


@naming_a_run
def fetch(flags: Flags) -> None:
    """Download all that a selection needs, so that it then runs without a network."""
    from artifact.pipeline import preparation

    raise Exit(preparation.fetch(select(**flags)))
