"""A measuring stage: from stored stimuli to a stored measurement."""

import resource
import time

from artifact.base.errors import UsageError
from artifact.catalog.papers import EXPERIMENTS
from artifact.store import measurements, stimuli
from artifact.store.workspace import Absence, Task, Workspace
from artifact.study import running


def measure(workspace: Workspace, task: Task) -> None:
    """Measure, or record why that failed."""
    workspace.record_absence(task, None)
    try:
        _measure(workspace, task)
    except Exception as error:
        reason = str(error) if isinstance(error, UsageError) else f"The stage failed: {type(error).__name__}: {error}"
        workspace.record_absence(task, Absence(reason))
        raise


def _measure(workspace: Workspace, task: Task) -> None:
    provenance, started = measurements.provenance(workspace, task), time.monotonic()
    rows = stimuli.load(workspace, workspace.stimuli_of(task))
    tables, facts = running.run(
        EXPERIMENTS[task.group], workspace.params, workspace.profile, task.model, task.dtype, rows
    )
    cost = {
        "seconds": round(time.monotonic() - started, 1),
        "peak_memory_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 1),
    }
    measurements.save(workspace, task, tables, provenance | facts | cost)
