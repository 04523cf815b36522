"""Stimuli, kept as `datasets` folders."""

from typing import Any

import datasets

from artifact.base import files
from artifact.base.errors import CannotRunError
from artifact.store.workspace import Workspace

datasets.disable_progress_bars()


def save(workspace: Workspace, kind: str, rows: list[dict[str, Any]]) -> None:
    stimuli = datasets.Dataset.from_list(rows)
    if "image" in stimuli.column_names:
        stimuli = stimuli.cast_column("image", datasets.Image(decode=False))
    with files.new_folder(workspace.stimuli_folder(kind)) as folder:
        stimuli.save_to_disk(folder)
        (folder / "fingerprint").write_text(workspace.stimuli_fingerprint(kind))


def load(workspace: Workspace, kind: str) -> datasets.Dataset:
    if not workspace.stimuli_are_current(kind):
        raise CannotRunError(f"The stimuli are missing or stale. Run `dvc repro stimuli-{kind}@{workspace.name}`.")
    return datasets.Dataset.load_from_disk(workspace.stimuli_folder(kind))
