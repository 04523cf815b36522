"""Opening a workspace from its folder alone, wherever that has been moved."""

import json
from dataclasses import replace
from pathlib import Path

from artifact.base.errors import UsageError, require_known
from artifact.catalog import params_file
from artifact.store.workspace import Workspace


def measured_profiles(root: Path) -> list[str]:
    return sorted({path.relative_to(root).parts[1] for path in root.glob("results/*/*/*/manifest.json")})


def workspaces_in(root: Path, profile: str | None = None, elsewhere: Path | None = None) -> list[Workspace]:
    """Return the folder's workspace for each profile that has been measured in it, under its own params.yaml."""
    if not (root / "params.yaml").is_file():
        raise UsageError(
            f"{root} is not a workspace, as it has no params.yaml. Name a clone, or a folder that a run wrote."
        )
    params = params_file.load(root / "params.yaml")
    names = [require_known("profile", profile, params.profiles)] if profile else measured_profiles(root)
    found = (Workspace(root.resolve(), params, name, elsewhere and elsewhere.resolve()) for name in names)
    return [
        replace(each, refused=json.loads(each.refusals.read_bytes())) if each.refusals.exists() else each
        for each in found
        if each.name in params.profiles
    ]
