"""The part of a manifest that records which code, parameters and checkpoint made a measurement."""

import platform
import shutil
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from artifact.base.paths import CLONE
from artifact.models import content_hashes
from artifact.models.spec import ModelSpec
from artifact.store import packages
from artifact.store.workspace import Task, Workspace


def provenance(workspace: Workspace, task: Task) -> dict[str, Any]:
    """Return a task's provenance. Call this before measuring, because the files may be edited during the run."""
    return {
        "fingerprint": workspace.fingerprint(task),
        **made_with(workspace.params.models[task.model], task.dtype),
        "params": workspace.manifest_params(task),
    }


def made_with(checkpoint: ModelSpec, dtype: str) -> dict[str, Any]:
    """Return the commit, the time, the package versions and the checkpoint with which a model is about to run."""
    spec = content_hashes.pinned(checkpoint)
    return {
        "commit": _commit(),
        "started": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "packages": {"python": platform.python_version()} | packages.installed(),
        "checkpoint": spec.repo,
        "revision": spec.revision,
        "adapter": spec.adapter and spec.adapter.model_dump(),
        "tokenizer": spec.tokenizer and spec.tokenizer.model_dump(),
        "random_weights": spec.random_weights,
        "precision": dtype,
    }


def _commit() -> str:
    """Return the commit, marked if the package has been edited since, or else the release."""
    if not (CLONE and (CLONE / ".git").exists() and shutil.which("git")):
        return f"none (release {version('counting-artifact')})"

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=CLONE, capture_output=True, text=True).stdout.strip()

    return git("rev-parse", "HEAD") + (" (edited)" if git("status", "--porcelain", "artifact") else "")
