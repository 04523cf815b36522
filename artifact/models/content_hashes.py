"""Revisions for checkpoints in local folders, which have no commit: a hash of the files that loading reads."""

import hashlib
import json
from pathlib import Path

from artifact.base import files
from artifact.models import file_layout
from artifact.models.spec import ModelSpec, Repository

SMALL_FILES = (
    *("config.json", "generation_config.json", file_layout.ADAPTER_CONFIG, "*processor_config.json", "*.index.json"),
    *("tokenizer*", "vocab.*", "merges.txt", "special_tokens_map.json", "added_tokens.json"),
    *("chat_template.*", "additional_chat_templates/*"),
)
_checksums: dict[str, str] = {}  # Checksums by a file's path, inode, size and times. They last for one command.


def pinned(spec: ModelSpec) -> ModelSpec:
    """Return the spec with each folder's content hash as its revision. A folder that is gone keeps its old revision."""

    def revision(source: Repository, weights: tuple[str, ...]) -> dict[str, str]:
        return {"revision": _content(Path(source.repo), weights)} if Path(source.repo) in spec.folders() else {}

    parts = {"adapter": (spec.adapter, file_layout.ADAPTER_WEIGHTS), "tokenizer": (spec.tokenizer, ())}
    others = {name: part.model_copy(update=revision(part, weights)) for name, (part, weights) in parts.items() if part}
    return spec.model_copy(update=revision(spec, file_layout.WEIGHTS) | others)


def described(spec: ModelSpec) -> list:
    """Return everything about a model that affects its results, which excludes its name, step, size and path."""
    spec = pinned(spec)
    sources = [
        part and ["" if part.is_folder else part.repo, part.revision] for part in (spec, spec.adapter, spec.tokenizer)
    ]
    return [sources, spec.model_dump(exclude={"name", "step", "billions", "repo", "revision", "adapter", "tokenizer"})]


def _content(folder: Path, weights: tuple[str, ...]) -> str:
    read = {*file_layout.weight_files(folder, weights), *(file for name in SMALL_FILES for file in folder.glob(name))}
    hashes = [(file.name, _hash(file)) for file in sorted(read) if file.is_file()]
    return f"folder-{hashlib.sha256(json.dumps(hashes).encode()).hexdigest()[:16]}"


def _hash(file: Path) -> str:
    stat = file.stat()
    if (stamp := f"{file} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}") not in _checksums:
        _checksums[stamp] = files.checksum(file)
    return _checksums[stamp]


def save_checksums(file: Path) -> None:
    """Save this command's checksums, so that the processes of its stages need not read the weights again."""
    files.write(file, json.dumps(_checksums))


def load_checksums(file: Path) -> None:
    """Load the checksums that `save_checksums` saved, if there are any."""
    if file.exists():
        _checksums.update(json.loads(file.read_bytes()))
