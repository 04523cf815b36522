"""A measuring stage: from stimuli to a measurement in the store and in the workspace."""

import resource
import shutil
from collections.abc import Iterable
from typing import Any

from artifact.base.errors import UsageError
from artifact.catalog.papers import EXPERIMENTS
from artifact.store import storage
from artifact.store.provenance import provenance
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.study.experiment import Tables
from artifact.study.kept_model import KeptModel

CUT_SHORT = NotMeasured("Measuring was cut short. The same command resumes it.")


def by_model(tasks: Iterable[Task]) -> list[list[Task]]:
    """Group the tasks that can share a process, which are those of one model in one precision.

    In each group, the tasks that overwrite the weights come last, since the very last need not put them back.
    """
    groups: dict[tuple[str, str], list[Task]] = {}
    for task in tasks:
        groups.setdefault((task.model, task.dtype), []).append(task)
    return [sorted(group, key=lambda task: EXPERIMENTS[task.experiment].changes_weights) for group in groups.values()]


def measure(
    workspace: Workspace, task: Task, part: int | None = None, *, again: bool = False, kept: KeptModel | None = None
) -> None:
    """Measure what the store lacks, or record why that failed. With `again`, measure it whatever the store has.

    Given one of the experiment's parts, run only its steps. Whichever part ends last stores the measurement.
    Calls that are given the same `kept` share a loaded model.
    """
    lock = f"measuring-{storage.name_of(workspace, task)}"
    steps = storage.unfinished(workspace, task)
    try:
        if part is not None:
            with storage.locked(f"{lock}-{part}"):
                if again or not storage.share(workspace, task):
                    _run(workspace, task, part, again, kept)
        with storage.locked(lock):
            parts = EXPERIMENTS[task.experiment].parts if part is not None else ()
            done = not again and storage.share(workspace, task)
            if not done and all((steps / step).exists() for names in parts for step in names):
                made_from = provenance(workspace, task)
                tables, facts = _run(workspace, task, None, again, kept)
                facts["peak_memory_gb"] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 1)
                storage.save(workspace, task, tables, made_from | facts)
                shutil.rmtree(steps, ignore_errors=True)
                storage.share(workspace, task, renewed=True)
    except Exception as error:
        cause = "" if isinstance(error, UsageError) else f"The stage failed: {type(error).__name__}: "
        workspace.record_absence(task, NotMeasured(f"{cause}{error}"))
        raise


def _run(
    workspace: Workspace, task: Task, part: int | None, again: bool, kept: KeptModel | None
) -> tuple[Tables, dict[str, Any]]:
    workspace.record_absence(task, CUT_SHORT)

    from artifact.store import stimuli
    from artifact.study import runner

    experiment = EXPERIMENTS[task.experiment]
    rows = stimuli.load(workspace, workspace.stimuli_of(task))
    only = () if part is None else experiment.parts[part]
    folders = storage.unfinished(workspace, task), only, None if again else storage.tables(workspace, task)
    return runner.run(experiment, workspace.params, workspace.profile, task.model, task.dtype, rows, *folders, kept)
