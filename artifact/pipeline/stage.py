"""What DVC runs: `python -m artifact.pipeline.stage KIND PROFILE ...`, in a workspace's root."""

import sys
from pathlib import Path
from typing import Any

from artifact import params_file
from artifact.errors import UsageError, exiting_cleanly
from artifact.pipeline.process import hurry
from artifact.pipeline.workspace import Absence, Task, Workspace


def run(workspace: Workspace, kind: str, *arguments: Any) -> None:
    """Each kind imports only what it needs, since a light stage is mostly imports."""
    if kind == "stimuli":
        from artifact.pipeline.measuring import draw_stimuli

        draw_stimuli(workspace, *arguments)
    elif kind == "measure":
        measure(workspace, Task(*arguments))
    elif kind == "exhibit":
        from artifact.exhibits.registry import EXHIBITS
        from artifact.exhibits.results import Results

        Results(workspace).render(EXHIBITS[arguments[0]])
    else:
        from artifact.exhibits.results import Results
        from artifact.report.files import write_all
        from artifact.verify.review import Review

        write_all(Review.of(Results(workspace)), workspace.tables)


def measure(workspace: Workspace, task: Task) -> None:
    from artifact.pipeline import measuring

    workspace.record_absence(task, None)
    try:
        measuring.measure(workspace, task)
    except Exception as error:
        reason = str(error) if isinstance(error, UsageError) else f"The stage failed: {type(error).__name__}: {error}"
        workspace.record_absence(task, Absence(reason))
        raise


if __name__ == "__main__":
    hurry()
    with exiting_cleanly():
        stage_kind, profile, *rest = sys.argv[1:]
        run(Workspace(Path.cwd(), params_file.load(Path("params.yaml")), profile), stage_kind, *rest)
