"""The commands that a maintainer uses to update files which git tracks: `record` and `pipeline`."""

from typing import Annotated

from typer import Option

from artifact.base.errors import UsageError
from artifact.base.paths import CLONE
from artifact.commands.options import DtypeFlag, OnlyFlag, WorkdirFlag, select


def record(
    profile: Annotated[str | None, Option(metavar="NAME", help="small, which is the default, or followup.")] = None,
    only: OnlyFlag = None,
    dtype: DtypeFlag = None,
    workdir: WorkdirFlag = None,
) -> None:
    """Save a finished run's values as the expected ones.

    This is for maintainers. The profiles small and followup have no published values, so later runs are compared with
    the values that are recorded here, in the same precision.
    """
    from artifact.pipeline import reference
    from artifact.store.expected import REFERENCE

    selection = select(profile or "small", why="the one with a reference", only=only, dtype=dtype, workdir=workdir)
    count = reference.record(selection.workspace(), selection.only)
    print(f"Recorded {count} cells in {REFERENCE}. Run `artifact reproduce` to draw them into the figures.")


def pipeline() -> None:
    """Regenerate dvc.yaml in a clone of the repository.

    This is for maintainers. Run it after you edit params.yaml, or add a table or figure.
    """
    from artifact.base import files
    from artifact.catalog import params_file
    from artifact.pipeline import dag
    from artifact.store.workspace import Workspace

    if CLONE is None:
        raise UsageError("Only a clone tracks a dvc.yaml. Elsewhere, each run writes its own.")
    files.write(CLONE / "dvc.yaml", dag.text(Workspace(CLONE, params_file.load(CLONE / "params.yaml"), "small")))
    print(f"Wrote {CLONE / 'dvc.yaml'}.")
