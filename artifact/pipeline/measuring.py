"""A measuring stage: from stored stimuli to a stored measurement."""

import os
import resource
import shutil

from artifact.base.errors import UsageError
from artifact.catalog.papers import EXPERIMENTS
from artifact.store import measurements
from artifact.store.provenance import provenance
from artifact.store.workspace import Absence, Task, Workspace

REUSE = "ARTIFACT_REUSE"  # If it is set, a stage that DVC has lost track of keeps a measurement that is current.
OUTDATED = "outdated"  # A file that shows DVC a measurement as changed, where only its fingerprint knows that it is.


def measure(workspace: Workspace, task: Task) -> None:
    """Measure, or record why that failed. An earlier measurement stays until this one is whole."""
    if os.environ.get(REUSE) and workspace.manifest(task) and workspace.folder(task).exists():
        (workspace.folder(task) / OUTDATED).unlink(missing_ok=True)
        return
    workspace.record_absence(task, None)
    try:
        _measure(workspace, task)
    except Exception as error:
        reason = str(error) if isinstance(error, UsageError) else f"The stage failed: {type(error).__name__}: {error}"
        workspace.record_absence(task, Absence(reason))
        raise


def _measure(workspace: Workspace, task: Task) -> None:
    made_from = provenance(workspace, task)
    steps = workspace.unfinished(task) / made_from["fingerprint"]
    if not steps.exists():  # Steps of other code or parameters are of no use.
        shutil.rmtree(workspace.unfinished(task), ignore_errors=True)
        steps.mkdir(parents=True)

    from artifact.store import stimuli
    from artifact.study import running

    rows = stimuli.load(workspace, workspace.stimuli_of(task))
    experiment, params = EXPERIMENTS[task.group], workspace.params
    tables, facts = running.run(experiment, params, workspace.profile, task.model, task.dtype, rows, steps)
    facts["peak_memory_gb"] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 1)
    measurements.save(workspace.folder(task), tables, made_from | facts)
    shutil.rmtree(workspace.unfinished(task))
