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
    rebuild: Annotated[
        bool, Option("--rebuild", help="Take no new measurement, and only derive the committed results again.")
    ] = False,
) -> None:
    """Save a finished run as our recorded run.

    This is for maintainers. It copies the run's raw measurements into recorded/. From all that is recorded there, it
    then derives the expected values of the profiles small and followup, RESULTS.md, and the committed tables and
    figures. It runs no model.
    """
    from artifact.pipeline import recording

    if CLONE is None:
        raise UsageError("The recorded runs are part of the source. Record them in a clone.")
    if rebuild and (profile or only or dtype or workdir):
        raise UsageError("--rebuild derives everything from recorded/, and reads no run. Leave out the other flags.")
    if not rebuild:
        selection = select(profile or "small", why="the one with a reference", only=only, dtype=dtype, workdir=workdir)
        recording.record(selection.workspace(), selection.only)
    recording.rebuild()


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
