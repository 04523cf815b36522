"""The files in a checkpoint's folder."""

import json
from pathlib import Path
from typing import Any

from artifact.base.errors import UsageError

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
# In the order in which transformers and peft prefer them.
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json")
LFS_POINTER = b"version https://git-lfs"


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in one of a checkpoint's JSON files, or raise a `UsageError`."""
    try:
        refuse_pointer(path)
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Name a folder that `save_pretrained` wrote.") from None


def refuse_pointer(path: Path) -> None:
    """Raise a `UsageError` if a file is only the pointer that a clone without Git LFS leaves."""
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise UsageError(f"{path} is only a Git LFS pointer. Run `git lfs pull` in {path.parent}.")


def weight_files(folder: Path, names: tuple[str, ...] = WEIGHTS) -> list[Path]:
    """Return the weight files that would be loaded, ignoring other copies. A listed shard may not exist."""
    for path in filter(Path.exists, map(folder.joinpath, names)):
        shards = read_json(path).get("weight_map", {}).values() if path.suffix == ".json" else [path.name]
        return sorted({folder / name for name in shards})
    return []


def has_weights(folder: Path, names: tuple[str, ...] = WEIGHTS) -> bool:
    """Return whether a folder has weights, with all their shards."""
    files = weight_files(folder, names)
    return bool(files) and all(map(Path.exists, files))


def vocabulary_files(folder: Path) -> list[Path]:
    """Return the tokenizer's vocabulary files that a folder has."""
    return [*filter(Path.exists, map(folder.joinpath, VOCABULARIES))]
