"""Reading pairs of prompts from CSV or JSON Lines. Spaces are kept, since they change tokens."""

import json
from collections.abc import Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from artifact.base.csv_io import read_text, records
from artifact.base.errors import UsageError

COLUMNS = ("source", "target", "right", "wrong")
PairRows = dict[str, list[Any]]  # By where each came from, in the order of the columns.


def read(path: Path) -> PairRows:
    text = read_text(path)
    as_json = path.suffix.lower() == ".jsonl" or text.lstrip()[:1] in ("{", "[")
    lines = _objects(path, text) if as_json else records(path, COLUMNS, strip=False)
    rows = {name: fields(name, row) for name, row in ((f"{path.name}, line {line}", row) for line, row in lines)}
    for name in (name for name, row in rows.items() if not all(isinstance(each, str) for each in row)):
        raise UsageError(f"{name}: a prompt must be text.")
    if not rows:
        raise UsageError(f"{path} holds no pair. Add a row with a {', '.join(COLUMNS)}.")
    return rows


def fields(name: str, row: Mapping[str, Any]) -> list[Any]:
    """Return a row's prompts and answers. An answer may be a whole number."""
    for column in (each for each in COLUMNS if row.get(each) is None or not str(row[each]).strip(" ")):
        raise UsageError(f"{name}: `{column}` is missing or empty. Fill it in.")
    for column in (
        each for each in COLUMNS[2:] if isinstance(row[each], bool) or not isinstance(row[each], str | Integral)
    ):
        raise UsageError(f"{name}: `{column}` is {row[column]!r}. Write it as text, in quotation marks.")
    return [row["source"], row["target"], str(row["right"]), str(row["wrong"])]


def _objects(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in ((number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()):
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {number}: {error.msg}. Write one whole JSON object on each line.") from None
        if not isinstance(row, dict):
            raise UsageError(f"{path}, line {number}: this is no JSON object. Write one object on each line.")
        yield number, {name.strip().lower(): value for name, value in row.items()}
