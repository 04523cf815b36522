"""The program that each DVC stage runs, in a workspace's root: `python -m artifact.pipeline.stage KIND PROFILE ...`.

`artifact reproduce` runs it too, and names several experiments at once so that they share one loaded model, as in
`measure small lists-accuracy,lists-patching smol-360m bf16`.
"""

import os
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from artifact.base.errors import exiting_cleanly
from artifact.base.process import end_with_parent, set_up
from artifact.study.kept_model import KeptModel

if TYPE_CHECKING:
    from artifact.store.workspace import Workspace


def run(workspace: "Workspace", kind: str, *arguments: Any, kept: KeptModel | None = None) -> None:
    """Run one stage: `fingerprints`, `stimuli`, `measure`, `remeasure`, `draw` or `report`.

    Each kind imports only what it needs, because imports take most of the time of a light stage. Measuring stages
    that are given the same `kept` share a loaded model.
    """
    from artifact.catalog.papers import EXHIBITS, STIMULI
    from artifact.store.results import Results
    from artifact.store.workspace import Task

    if kind == "fingerprints":
        from artifact.pipeline.dag import require_current, write_fingerprints

        require_current(workspace)
        write_fingerprints(workspace)
    elif kind == "stimuli":
        from artifact.store import stimuli

        (name,) = arguments
        stimuli.save(workspace, name, resolve_name(STIMULI[name].entry)(workspace.params, workspace.profile))
    elif kind in ("measure", "remeasure"):
        from artifact.models import hub
        from artifact.pipeline.measure_stage import measure
        from artifact.store import storage

        task = Task(*arguments[:3])
        if not (hub.is_cached(workspace.params.models[task.model]) or storage.has(workspace, task)):
            from artifact.pipeline.preparation import require_worth_downloading

            require_worth_downloading(workspace, task)
        measure(workspace, task, *map(int, arguments[3:]), again=kind == "remeasure", kept=kept)
        if task not in workspace.tasks():
            from artifact.pipeline.dag import write_receipt

            write_receipt(workspace, task)
    elif kind == "draw":
        from artifact.report.rendering import Rendering

        Rendering.of(Results(workspace), EXHIBITS[arguments[0]]).write()
    else:
        from artifact.report.run_files import write_all
        from artifact.verify.review import Review

        write_all(Review.of(Results(workspace)), workspace.tables)


def run_in_turn(workspace: "Workspace", kind: str, names: str, *arguments: str) -> None:
    """Announce and run a stage for each of the comma-separated names, which are those of experiments or of stimuli.

    The first failure ends the process, since it may have left the model or the GPU in an unknown state.
    """
    kept, in_order = KeptModel(), names.split(",")
    for position, name in enumerate(in_order):
        kept.is_needed_later = position + 1 < len(in_order)
        if position:
            from artifact.study.runner import release_memory

            release_memory()
        print(f"Running {kind.removeprefix('re')}-{name}@{'-'.join([workspace.name, *arguments[:2]])}", flush=True)
        run(workspace, kind, name, *arguments, kept=kept)


if __name__ == "__main__":
    set_up()
    if "DVC_STAGE" in os.environ:
        end_with_parent()
    with exiting_cleanly():
        from artifact.models import content_hashes
        from artifact.store.discovery import workspaces_in

        stage_kind, profile, *rest = sys.argv[1:]
        (here,) = workspaces_in(Path.cwd(), profile)
        if stage_kind != "fingerprints":
            content_hashes.load_checksums(here.known_files)
        if stage_kind in ("stimuli", "measure", "remeasure"):
            run_in_turn(here, stage_kind, *rest)
        else:
            run(here, stage_kind, *rest)
