"""Our recorded runs, which ship with the code so that anyone can rebuild the committed results without a model.

`recorded/<profile>/` is a workspace that holds only params.yaml and the measurements. Each manifest there is marked as
recorded. Such a measurement can be reported on and explained, but it is never current and never enters the store, so
no run takes it for its own work.
"""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from artifact.base import files
from artifact.base.paths import CLONE, DATA
from artifact.base.schema import DTYPES, Dtype
from artifact.base.yaml_io import yaml_text
from artifact.store.measurements import Measurement
from artifact.store.workspace import Task, Workspace
from artifact.study.params import Params

RECORDED = DATA / "recorded"
SMALL, FOLLOWUP = PROFILES = "small", "followup"
HEADER = "# The parameters of our recorded run. `artifact record` writes this file from the shipped params.yaml.\n"


def located(folder: Path) -> Path:
    """Return the folder that a user named. Outside a clone's root, `recorded/small` means the one that we ship."""
    shipped = DATA / folder
    return shipped if not folder.exists() and shipped.parent == RECORDED and shipped.is_dir() else folder


def save(profile: str, params: Params, measurements: Mapping[Task, Measurement]) -> None:
    """Add measurements to a profile's recording, replacing those of the same tasks, and write its params.yaml.

    Recorded measurements of experiments or models that the profile does not have are deleted.
    """
    params = params.model_copy(update={"profiles": {profile: params.profiles[profile]}})
    workspace = Workspace(RECORDED / profile, params, profile)
    files.write(workspace.root / "params.yaml", HEADER + yaml_text(params.model_dump(mode="json")))
    for task, measurement in measurements.items():
        measurement.copy_to(workspace.folder(task), recorded=True)
    wanted = set(map(workspace.folder, workspace.tasks(dtypes=DTYPES)))
    for folder in {manifest.parent for manifest in workspace.results.glob("*/*/manifest.json")} - wanted:
        shutil.rmtree(folder)


def for_report(workspace: Workspace, dtype: Dtype | None) -> Workspace:
    """Return a recorded workspace in one precision, or in its profile's usual one.

    Its outputs go under `runs/` unless it has another folder for them, so that the recording itself never changes.
    """
    name = f"report-recorded-{workspace.name}"
    if dtype and [dtype] != workspace.profile.dtypes:
        profiles = {workspace.name: workspace.profile.model_copy(update={"dtypes": [dtype]})}
        workspace = replace(workspace, params=workspace.params.model_copy(update={"profiles": profiles}))
        name += f"-{dtype}"
    return replace(workspace, elsewhere=workspace.elsewhere or (CLONE or Path.cwd()) / "runs" / name)
