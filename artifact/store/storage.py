"""The store: every finished measurement of a clone or an installation, under its fingerprint.

Nothing in it changes, except that a forced measurement replaces its forerunner. Workspaces hold copies.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from artifact.base.errors import CannotRunError
from artifact.base.paths import CLONE
from artifact.store import measurements
from artifact.store.fingerprints import hashed
from artifact.store.measurements import DamagedError, Measurement, Tables
from artifact.store.workspace import Task, Workspace

VARIABLE = "ARTIFACT_STORE"


def location() -> Path:
    home = CLONE or user_data_path("counting-artifact")
    # `dvc exp run --temp` and `--queue` run in a copy inside the clone, and then delete it.
    home = next((folder.parents[2] for folder in home.parents if folder.match(".dvc/tmp/exps")), home)
    return Path(os.environ.get(VARIABLE) or home / "store").expanduser().resolve()


def name_of(workspace: Workspace, task: Task) -> str:
    return f"{task.experiment}-{workspace.fingerprint(task)}"


def unfinished(workspace: Workspace, task: Task) -> Path:
    """Return where the finished steps of a stage are kept until all are."""
    return location() / "unfinished" / name_of(workspace, task)


def tables(workspace: Workspace, task: Task) -> Path:
    """Return where single tables are kept for runs of the same model and code under other parameters."""
    return location() / "tables" / workspace.model_fingerprint(task)


def forget_parts(workspace: Workspace, task: Task) -> None:
    """Delete the steps and tables that earlier attempts left, so that a forced measurement takes over nothing."""
    for folder in (unfinished(workspace, task), tables(workspace, task)):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Wait for any other process that is on this work."""
    try:
        (folder := location() / "locks").mkdir(parents=True, exist_ok=True)
        guard = (folder / name).open("w")
    except OSError as error:
        raise CannotRunError(f"The store cannot be written ({error}). Mend that, or set {VARIABLE}.") from None
    with guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        yield


def has(workspace: Workspace, task: Task) -> bool:
    return bool(workspace.manifest(task) or _whole(location() / "measurements" / name_of(workspace, task)))


def save(workspace: Workspace, task: Task, made: Tables, manifest: dict[str, Any]) -> None:
    with locked(name := name_of(workspace, task)):
        measurements.save(location() / "measurements" / name, made, manifest)


def share(workspace: Workspace, task: Task, *, renewed: bool = False) -> bool:
    """Give the store what the workspace holds, and the workspace what it lacks. Return whether it is now current."""
    name, held = name_of(workspace, task), _whole(workspace.folder(task))
    current = held is not None and held.manifest["fingerprint"] == workspace.fingerprint(task)
    if held:
        _keep(held, task.experiment, current)
    if current and not renewed:
        return True
    with locked(name):
        if not (stored := _whole(location() / "measurements" / name)):
            return False
        # The same values, under this workspace's names for its profile and models.
        params = [{"name": path, "value": value} for path, value in workspace.values_read_by(task)]
        measurements.copy(stored, workspace.folder(task), params=params)
    workspace.record_absence(task, None)
    return True


def _keep(held: Measurement, group: str, current: bool) -> None:
    """It may be from an earlier release or another machine. Then no other copy may be left once it is replaced."""
    with locked(name := f"{group}-{held.manifest['fingerprint']}".replace("/", "")):
        folder = location() / "measurements" / name
        if (stored := _whole(folder)) and not current and stored.manifest["files"] != held.manifest["files"]:
            stored = _whole(folder := folder.with_name(f"{name}-{hashed(held.manifest['files'])}"))
        if not stored:
            measurements.copy(held, folder)


def _whole(folder: Path) -> Measurement | None:
    with suppress(DamagedError):
        return Measurement.open(folder)
    return None
