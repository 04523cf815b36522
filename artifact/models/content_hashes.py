"""A checkpoint in a folder is known by the content of the files that loading reads."""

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
_known: dict[str, str] = {}  # Hashes, by all that the file system says of the file. They last for one command.


def pinned(spec: ModelSpec) -> ModelSpec:
    """Return it with each folder's content as its revision. A folder that is gone keeps the one that it had."""

    def revision(source: Repository, weights: tuple[str, ...]) -> dict[str, str]:
        return {"revision": _content(Path(source.repo), weights)} if Path(source.repo) in spec.folders() else {}

    parts = {"adapter": (spec.adapter, file_layout.ADAPTER_WEIGHTS), "tokenizer": (spec.tokenizer, ())}
    others = {name: part.model_copy(update=revision(part, weights)) for name, (part, weights) in parts.items() if part}
    return spec.model_copy(update=revision(spec, file_layout.WEIGHTS) | others)


def described(spec: ModelSpec) -> list:
    """Return all of a model that bears on its results, which its name, step, size and place on a disk do not."""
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
    facts = file.stat()
    if (stamp := f"{file} {facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}") not in _known:
        _known[stamp] = files.checksum(file)
    return _known[stamp]


def pass_on(file: Path) -> None:
    """Leave this command's hashes for its stages."""
    files.write(file, json.dumps(_known))


def take_over(file: Path) -> None:
    if file.exists():
        _known.update(json.loads(file.read_bytes()))
