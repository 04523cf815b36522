"""Writing that a kill or a full disk cannot leave half done."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _replaced(path: Path) -> Path:
    return path.with_name(f".{path.name}.old")


def whole_folder(path: Path) -> Path:
    """Return where the last whole folder of this name is. A kill inside `new_folder` can leave it set aside."""
    return _replaced(path) if _replaced(path).exists() and not path.exists() else path


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a draft folder that takes the place of `path` once it is whole and on the disk."""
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
