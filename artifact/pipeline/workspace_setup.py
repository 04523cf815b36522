"""Making a folder a workspace, without changing any file that a run did not write."""

import json
from contextlib import suppress

from artifact.base import files
from artifact.base.errors import UsageError
from artifact.base.yaml_io import yaml_text
from artifact.catalog import params_file
from artifact.pipeline import dag
from artifact.report.paths import claim_for_report
from artifact.store.workspace import Workspace

HEADER = "# Written by `artifact` for one selection. To change a value, use --set or --params.\n"
DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n    no_scm = true\n"
WRITTEN = ("params.yaml", "dvc.yaml", "dvc.lock", ".dvc/config", "results", "paper_tables", "figures")


def _holds_params(workspace: Workspace) -> bool:
    with suppress(UsageError):
        return params_file.load(workspace.root / "params.yaml").model_dump_json() == workspace.params.model_dump_json()
    return False


def claim(workspace: Workspace) -> None:
    """Refuse a folder that holds recorded measurements, or in which a run would overwrite files that no run wrote."""
    root = workspace.root
    if workspace.is_recorded:
        raise UsageError(
            f"{root} holds our recorded measurements, which a run neither reuses nor replaces. Give --workdir another "
            "folder to measure them yourself, or read them with `artifact report`."
        )
    existing = [root / name for name in WRITTEN if (root / name).exists()]
    if existing and not (files.contains(root / "params.yaml", HEADER[:24]) or _holds_params(workspace)):
        files.refuse_to_replace(existing[0])
    claim_for_report(workspace, from_file=False)


def prepare(workspace: Workspace, command: str) -> None:
    """Write the files that DVC and the stages read, and record the command that reruns the selection."""
    root = workspace.root
    if files.contains(root / "params.yaml", HEADER[:24]) or not _holds_params(workspace):
        files.write(root / "params.yaml", HEADER + yaml_text(workspace.params.model_dump(mode="json")))
    # An unpacked archive has the repository's DVC config but no git, so it also needs a local config that says so.
    for config in (root / ".dvc" / name for name in ("config", "config.local")[: 1 if (root / ".git").exists() else 2]):
        if not config.exists():
            files.write(config, DVC_CONFIG)
    files.write(root / "dvc.yaml", dag.text(workspace))
    files.write(workspace.results / "command", command)
    if workspace.refused or workspace.refusals.exists():
        files.write(workspace.refusals, json.dumps(workspace.refused))
