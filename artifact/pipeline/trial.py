"""Trying models before the long stages start, each time in a child process that then frees its memory.

Before any download, `faults` tries a stand-in of each architecture: a narrow model with random weights. That reveals a
broken driver or installation. After the download, `vet` loads a real checkpoint that we have not run ourselves.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from artifact.base.errors import CannotRunError, Caution, one_line
from artifact.base.interrupts import scratch_folder
from artifact.catalog import params_file
from artifact.catalog.papers import PAPERS
from artifact.models.spec import ModelSpec
from artifact.pipeline.subprocesses import call_in_subprocess
from artifact.rehearsal.shapes import REAL_HEADS
from artifact.store.workspace import Task, Workspace

STAND_IN_LAYERS = 4


def faults(workspace: Workspace, tasks: Sequence[Task]) -> dict[Task, str]:
    """Return the tasks whose stand-in fails to load or fails the self-check, each with the reason."""
    specs = {task: workspace.params.models[task.model] for task in tasks}
    with scratch_folder() as scratch:
        try:
            return call_in_subprocess(_try_stand_ins, specs, scratch, failure="The trial of the stand-ins crashed")
        except CannotRunError as error:
            return dict.fromkeys(tasks, str(error))


def _try_stand_ins(specs: dict[Task, ModelSpec], scratch: Path) -> dict[Task, str]:
    """Try each architecture once in each precision, placed on the devices as its largest model will be."""
    from artifact.rehearsal import stand_ins
    from artifact.study.runner import checked

    params = params_file.load(params_file.SHIPPED)
    by_size = sorted(specs, key=lambda task: specs[task].billions)
    reasons = {}
    for (family, dtype), task in {(specs[task].family, task.dtype): task for task in by_size}.items():
        folder = scratch / family
        changes = {"repo": str(folder), "layers": STAND_IN_LAYERS, "adapter": None, "tokenizer": None}
        stand_in = specs[task].model_copy(update=changes)
        try:
            if not folder.exists():
                stand_ins.write(folder, params, stand_in, task.model, REAL_HEADS)
            checked(stand_in, dtype, params.completion)
        except Exception as error:
            reasons[family, dtype] = (
                f"A stand-in of the {family} architecture fails on this machine in {dtype} "
                f"({type(error).__name__}: {one_line(error)}). No checkpoint is at fault. Check the device and its "
                "driver, and that requirements.lock is installed."
            )
    return {task: reason for task, spec in specs.items() if (reason := reasons.get((spec.family, task.dtype)))}


def vet(workspace: Workspace, task: Task) -> list[str]:
    """Load and check a model of a prepared workspace. Return the cautions about it, or raise why it cannot run."""
    failure = f"{workspace.params.models[task.model].repo} does not load and run"
    return call_in_subprocess(_cautions, task, failure=failure, cwd=workspace.root)


def _cautions(task: Task) -> list[str]:
    from artifact.study.runner import checked

    params = params_file.load(Path("params.yaml"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = checked(params.models[task.model], task.dtype, params.completion)
        for entry in filter(None, (paper.vet for paper in PAPERS.values())):
            resolve_name(entry)(model, params, task.model)
    return [str(warning.message) for warning in caught if warning.category is Caution]
