"""File writes that a kill or a full disk cannot leave half done, and that never replace a user's file."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from artifact.base.errors import UsageError


def write(path: Path, content: str | bytes) -> None:
    """Write a file atomically, creating its folder. A file that already has this content is not touched."""
    content = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    if path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(*paths: Path) -> list[str]:
    """Return the checksums of these files and of all files in these folders, apart from Python's caches."""
    candidates = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    return [checksum(file) for file in candidates if file.is_file() and "__pycache__" not in file.parts]


def contains(path: Path, words: str) -> bool:
    """Return whether a file exists and contains this text."""
    return path.is_file() and words.encode() in path.read_bytes()


def refuse_to_replace(path: Path) -> NoReturn:
    """Raise the error for a user's file that is in the way of an output."""
    raise UsageError(f"{path} was not written by a run, and would be replaced. Move it, or use another --workdir.")


@contextmanager
def protecting_user_files(paths: Sequence[Path], ledger: Path) -> Iterator[None]:
    """Guard a block that may write these files, so that it replaces only what an earlier run wrote.

    `ledger` is a JSON file with the checksum of each file as the last such block left it. A file that exists with any
    other content is the user's, and raises a `UsageError` before the block runs.
    """
    try:
        written = dict(json.loads(ledger.read_bytes())) if ledger.exists() else {}
    except (ValueError, TypeError):
        refuse_to_replace(ledger)
    names = {path: os.path.relpath(path, ledger.parent) for path in paths}
    for path in filter(Path.exists, paths):
        if not path.is_file() or written.get(names[path]) != checksum(path):
            refuse_to_replace(path)
    try:
        yield
    finally:
        write(ledger, json.dumps(written | {names[path]: checksum(path) for path in paths if path.is_file()}, indent=2))


def _replaced(path: Path) -> Path:
    return path.with_name(f".{path.name}.old")


def last_complete_folder(path: Path) -> Path:
    """Return `path`, or its previous version if a kill inside `atomic_folder` left only that."""
    return _replaced(path) if _replaced(path).exists() and not path.exists() else path


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a draft folder, which replaces `path` once the block has finished and its files are on the disk."""
    draft = path.with_name(f".{path.name}.part")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            with file.open("rb") as written:
                os.fsync(written.fileno())
        if path.exists():
            shutil.rmtree(_replaced(path), ignore_errors=True)
            path.rename(_replaced(path))
        draft.rename(path)
        shutil.rmtree(_replaced(path), ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
