"""Saves and loads a workspace's stimuli, which are kept as Hugging Face `datasets` folders."""

from typing import Any

import pyarrow

from artifact.base import files
from artifact.base.errors import CannotRunError
from artifact.store.workspace import Workspace


def save(workspace: Workspace, kind: str, rows: list[dict[str, Any]]) -> None:
    """Write one kind of stimuli, with the fingerprint of the code and parameters that generated them."""
    import datasets

    datasets.disable_progress_bars()
    stimuli = datasets.Dataset.from_list(rows)
    if "image" in stimuli.column_names:
        stimuli = stimuli.cast_column("image", datasets.Image(decode=False))
    with files.atomic_folder(workspace.stimuli_folder(kind)) as folder:
        stimuli.save_to_disk(folder)
        (folder / "fingerprint").write_text(workspace.stimuli_fingerprint(kind))


def load(workspace: Workspace, kind: str) -> list[dict[str, Any]]:
    """Return the current stimuli of one kind. They are read as plain Arrow, because `datasets` is slow to import."""
    if not workspace.stimuli_are_current(kind):
        raise CannotRunError(f"The stimuli are missing or stale. Run `dvc repro stimuli-{kind}@{workspace.name}`.")
    shards = sorted(workspace.stimuli_folder(kind).glob("*.arrow"))
    return [row for shard in shards for row in pyarrow.ipc.open_stream(shard.read_bytes()).read_all().to_pylist()]
