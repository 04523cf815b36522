"""`artifact record`."""

from artifact.commands.options import Dtype, Only, Profile, Workdir, select


def record(profile: Profile = None, only: Only = None, dtype: Dtype = None, workdir: Workdir = None) -> None:
    """Make a finished run of small or followup, or some of its exhibits, the reference for its precision."""
    from artifact.pipeline import reference
    from artifact.store.expected import REFERENCE

    selection = select(profile or "small", why="the one with a reference", only=only, dtype=dtype, workdir=workdir)
    count = reference.record(selection.workspace(), selection.only)
    print(f"Recorded {count} cells in {REFERENCE}. Run `artifact reproduce` to draw them into the figures.")
