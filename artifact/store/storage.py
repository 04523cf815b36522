"""The store, which holds every finished measurement of a clone or an installation under its fingerprint.

Any run that needs a measurement with the same fingerprint copies it into its workspace, and so measures nothing twice.
A stored measurement never changes, except that `--force` replaces it with a new one.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from artifact.base.errors import CannotRunError
from artifact.base.paths import CLONE
from artifact.store import measurements
from artifact.store.fingerprints import hashed
from artifact.store.measurements import Measurement
from artifact.store.workspace import Task, Workspace
from artifact.study.experiment import Tables

VARIABLE = "ARTIFACT_STORE"


def location() -> Path:
    """Return the store's folder: `$ARTIFACT_STORE`, or else `store/` in the clone or the user's data folder."""
    home = CLONE or user_data_path("counting-artifact")
    # `dvc exp run --temp` and `--queue` run in a copy inside the clone, and then delete it.
    home = next((folder.parents[2] for folder in home.parents if folder.match(".dvc/tmp/exps")), home)
    return Path(os.environ.get(VARIABLE) or home / "store").expanduser().resolve()


def name_of(workspace: Workspace, task: Task) -> str:
    """Return the name under which the store keeps a task's current measurement."""
    return f"{task.experiment}-{workspace.fingerprint(task)}"


def unfinished(workspace: Workspace, task: Task) -> Path:
    """Return the folder that caches a stage's finished steps until the whole stage has finished."""
    return location() / "unfinished" / name_of(workspace, task)


def tables(workspace: Workspace, task: Task) -> Path:
    """Return the folder that caches single tables, for runs of the same model and code under other parameters."""
    return location() / "tables" / workspace.model_fingerprint(task)


def forget_parts(workspace: Workspace, task: Task) -> None:
    """Delete the steps and tables that earlier attempts cached, so that a forced measurement reuses nothing."""
    for folder in (unfinished(workspace, task), tables(workspace, task)):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Hold the lock of this name, after waiting for any other process that holds it."""
    try:
        (folder := location() / "locks").mkdir(parents=True, exist_ok=True)
        guard = (folder / name).open("w")
    except OSError as error:
        raise CannotRunError(f"The store cannot be written ({error}). Fix that, or set {VARIABLE}.") from None
    with guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        yield


def has(workspace: Workspace, task: Task) -> bool:
    """Return whether the workspace or the store has an intact and current measurement for a task."""
    return bool(workspace.manifest(task) or Measurement.if_intact(_folder(name_of(workspace, task))))


def save(workspace: Workspace, task: Task, made: Tables, manifest: dict[str, Any]) -> None:
    """Put a finished measurement into the store."""
    with locked(name := name_of(workspace, task)):
        measurements.save(_folder(name), made, manifest)


def share(workspace: Workspace, task: Task, *, renewed: bool = False) -> bool:
    """Synchronise one measurement between a workspace and the store. Return whether the workspace's is current.

    The store first takes a copy of whatever the workspace has, unless that is one of our recorded measurements. The
    workspace then gets the store's current measurement if it lacks one, or if that was just measured again (`renewed`).
    """
    name, local = name_of(workspace, task), Measurement.if_intact(workspace.folder(task))
    current = local is not None and local.is_current(workspace.fingerprint(task))
    if local and not local.is_recorded:
        _keep(local, task.experiment, current)
    if current and not renewed:
        return True
    with locked(name):
        if not (stored := Measurement.if_intact(_folder(name))):
            return False
        # The parameters have the same values, but this workspace may have other names for its profile and models.
        stored.copy_to(workspace.folder(task), params=workspace.manifest_params(task))
    workspace.record_absence(task, None)
    return True


def _keep(local: Measurement, experiment: str, current: bool) -> None:
    """Copy a workspace's measurement into the store, unless the store has it.

    It may come from an earlier release or another machine, and so be the only copy. If it is stale and its tables
    differ from those stored under the same fingerprint, both are kept.
    """
    with locked(name := f"{experiment}-{local.manifest['fingerprint']}".replace("/", "")):
        stored = Measurement.if_intact(_folder(name))
        if stored and not current and stored.manifest["files"] != local.manifest["files"]:
            name = f"{name}-{hashed(local.manifest['files'])}"
            stored = Measurement.if_intact(_folder(name))
        if not stored:
            local.copy_to(_folder(name))


def _folder(name: str) -> Path:
    return location() / "measurements" / name
