"""How long measuring takes: measured for `small`, and estimated for `paper`, as docs/speed.md explains."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from artifact.base import files
from artifact.base.writing import csv_text
from artifact.store.cells_file import records
from artifact.store.workspace import Task, Workspace

FILE = Path(__file__).with_name("timings.csv")
COLUMNS = ("profile", "group", "model", "dtype", "seconds")
BASIS = {"paper": "an estimate for one 48 GB GPU", "small": "as measured on two CPU cores with bf16 instructions"}


@cache
def _known() -> dict[tuple[str, ...], int]:
    return {tuple(row[name] for name in COLUMNS[:-1]): int(row["seconds"]) for _, row in records(FILE, COLUMNS)}


def duration(workspace: Workspace, tasks: Iterable[Task]) -> str | None:
    try:
        seconds = sum(_known()[workspace.name, *task] for task in tasks)
    except KeyError:
        return None
    return f"{seconds} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def describe(workspace: Workspace, tasks: Iterable[Task]) -> str:
    if (time := duration(workspace, tasks)) and workspace.name in BASIS:
        return f"about {time} of measuring, {BASIS[workspace.name]}"
    return "not known for this selection"


def store(profile: str, seconds: Mapping[Task, float]) -> None:
    merged = _known() | {(profile, *task): round(value) for task, value in seconds.items()}
    files.write(FILE, csv_text(COLUMNS, ([*key, value] for key, value in sorted(merged.items()))))
    _known.cache_clear()
