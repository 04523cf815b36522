"""Opens the workspaces in a folder from its files alone, so that a run's folder can be moved or shared."""

import json
from dataclasses import replace
from pathlib import Path

from artifact.base.errors import UsageError, require_known
from artifact.base.schema import Dtype
from artifact.catalog import params_file
from artifact.store import recorded
from artifact.store.workspace import Workspace


def measured_profiles(root: Path) -> list[str]:
    """Return the names of the profiles that have at least one measurement in this folder."""
    return sorted({path.relative_to(root).parts[1] for path in root.glob("results/*/*/*/manifest.json")})


def workspaces_in(
    root: Path, profile: str | None = None, elsewhere: Path | None = None, dtype: Dtype | None = None
) -> list[Workspace]:
    """Return a workspace for each profile that was measured in a folder, using the folder's params.yaml.

    `profile` selects one profile. `elsewhere` is another folder in which to write the tables, figures and report.
    `dtype` selects one of a recorded run's precisions. Any other run has the precisions that its params.yaml gives.
    """
    root = recorded.located(root)
    if not (root / "params.yaml").is_file():
        raise UsageError(f"{root} is not a workspace: it has no params.yaml. Name a clone or a run's folder.")
    params = params_file.load(root / "params.yaml")
    names = [require_known("profile", profile, params.profiles)] if profile else measured_profiles(root)
    workspaces = (Workspace(root.resolve(), params, name, elsewhere and elsewhere.resolve()) for name in names)
    return [
        recorded.for_report(workspace, dtype) if workspace.is_recorded else _with_refusals(workspace)
        for workspace in workspaces
        if workspace.name in params.profiles
    ]


def recorded_workspaces(elsewhere: Path | None = None, dtype: Dtype | None = None) -> list[Workspace]:
    """Return the workspaces of the recorded runs that we ship."""
    roots = filter(measured_profiles, (recorded.RECORDED / name for name in recorded.PROFILES))
    return [workspace for root in roots for workspace in workspaces_in(root, None, elsewhere, dtype)]


def _with_refusals(workspace: Workspace) -> Workspace:
    path = workspace.refusals
    return replace(workspace, refused=json.loads(path.read_bytes())) if path.exists() else workspace
