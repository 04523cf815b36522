"""Storing a measurement: its tables as Parquet, and a manifest of how it was made."""

import json
import platform
import shutil
import subprocess
from importlib.metadata import version
from typing import Any

from artifact.base import files
from artifact.base.paths import CLONE
from artifact.store.workspace import FORMAT, Task, Workspace
from artifact.study.experiment import Tables

PACKAGES = ("torch", "torchvision", "transformers", "tokenizers", "accelerate", "datasets", "scikit-learn", "numpy")


def provenance(workspace: Workspace, task: Task) -> dict[str, Any]:
    """Return what a manifest says of the code and the checkpoint. Call it before measuring, as files may change."""
    spec = workspace.params.models[task.model]
    return {
        "format": FORMAT,
        "fingerprint": workspace.fingerprint(task),
        "commit": _commit(),
        "packages": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "checkpoint": spec.repo,
        "revision": spec.revision,
        "random_weights": spec.random_weights,
        "precision": task.dtype,
    }


def save(workspace: Workspace, task: Task, tables: Tables, manifest: dict[str, Any]) -> None:
    with files.new_folder(workspace.folder(task)) as folder:
        for name, table in tables.items():
            table.to_parquet(folder / f"{name}.parquet", index=False)
        sizes = {path.name: path.stat().st_size for path in sorted(folder.iterdir())}
        (folder / "manifest.json").write_text(json.dumps(manifest | {"files": sizes}, indent=2))


def _commit() -> str:
    if CLONE and (CLONE / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(CLONE), "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return f"none (release {version('counting-artifact')})"
