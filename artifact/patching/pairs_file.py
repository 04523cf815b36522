"""Reading the pairs of prompts for a scan from CSV, JSON Lines or Python. Spaces are kept, since they change tokens."""

import json
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from artifact.base.csv_io import read_text, records
from artifact.base.errors import UsageError

COLUMNS = ("source", "target", "right", "wrong")
PairRows = dict[str, list[Any]]  # Each row's values in the order of `COLUMNS`, under a name such as "row 3".


def read(path: Path) -> PairRows:
    """Read a CSV or JSON Lines file. Each row is named by its line."""
    text = read_text(path)
    as_json = path.suffix.lower() == ".jsonl" or text.lstrip()[:1] in ("{", "[")
    lines = _json_lines(path, text) if as_json else records(path, COLUMNS, strip=False)
    rows = _checked({f"{path.name}, line {line}": row for line, row in lines})
    if not_text := [name for name, row in rows.items() if not all(isinstance(value, str) for value in row)]:
        raise UsageError(f"{not_text[0]}: a prompt must be text.")
    if not rows:
        raise UsageError(f"{path} holds no pair. Add a row with a {', '.join(COLUMNS)}.")
    return rows


def rows_from(given: Any) -> PairRows:
    """Read the rows of a file, of a DataFrame, or of a list of mappings or tuples."""
    if isinstance(given, str | PathLike):
        return read(Path(given))
    listed = given.to_dict("records") if hasattr(given, "columns") else given if isinstance(given, Iterable) else []
    rows = {}
    for number, row in enumerate(listed):
        if isinstance(row, tuple | list) and len(row) == len(COLUMNS):
            row = dict(zip(COLUMNS, row, strict=True))
        if not isinstance(row, Mapping):
            raise UsageError(f"Row {number} must hold a {', '.join(COLUMNS)}.")
        rows[f"row {number}"] = row
    if not rows:
        raise UsageError("Give one or more pairs, as a file, a DataFrame or a list of rows.")
    return _checked(rows)


def _checked(rows: Mapping[str, Mapping[str, Any]]) -> PairRows:
    """Return each row's prompts and answers. An answer may be an integer, which becomes text."""
    for name, row in rows.items():
        if empty := [column for column in COLUMNS if row.get(column) is None or not str(row[column]).strip(" ")]:
            raise UsageError(f"{name}: `{empty[0]}` is missing or empty. Fill it in.")
        for column in ("right", "wrong"):
            if isinstance(row[column], bool) or not isinstance(row[column], str | Integral):
                raise UsageError(f"{name}: `{column}` is {row[column]!r}. Write it as text, in quotation marks.")
    return {name: [row["source"], row["target"], str(row["right"]), str(row["wrong"])] for name, row in rows.items()}


def _json_lines(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in ((number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()):
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {number}: {error.msg}. Write one whole JSON object on each line.") from None
        if not isinstance(row, dict):
            raise UsageError(f"{path}, line {number}: this is not a JSON object. Write one object on each line.")
        yield number, {name.strip().lower(): value for name, value in row.items()}
