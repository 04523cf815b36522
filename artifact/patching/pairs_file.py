"""Reading the pairs of prompts for a scan from CSV, JSON Lines or Python. Spaces are kept, since they change tokens."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from artifact.base.csv_io import read_text, records
from artifact.base.errors import UsageError, require_known

COLUMNS = ("source", "target", "right", "wrong")
# Each row's values in the order of `COLUMNS`, under a name such as "row 3". `right` and `wrong` are each a text or a
# list of answers, and an answer in a list is a text or a list of token ids.
PairRows = dict[str, list[Any]]
LOOKS_LIKE_A_LIST = re.compile(r"\[.+,.+\]")


@dataclass(frozen=True)
class RowLayout:
    """How a user's rows are to be read."""

    names: Mapping[str, str] = field(default_factory=dict)  # What the user calls any of `COLUMNS`.
    token_ids: bool = False
    needs_answers: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.names, Mapping):
            raise UsageError("Give the columns as a dict, such as {'source': 'clean'}.")
        for column in self.names:
            require_known("column", column, COLUMNS)
        if len({*self.columns}) < len(COLUMNS):
            raise UsageError(f"Two of {', '.join(COLUMNS)} would be read from one column. Name a column for each.")

    @property
    def columns(self) -> list[str]:
        """The user's names of the columns, in lower case and in the order of `COLUMNS`."""
        return [str(self.names.get(column, column)).strip().lower() for column in COLUMNS]

    @property
    def required(self) -> list[str]:
        """The columns that every row must fill."""
        return self.columns if self.needs_answers or {"right", "wrong"} & {*self.names} else self.columns[:2]


USUAL_LAYOUT = RowLayout()


def read(path: Path, layout: RowLayout = USUAL_LAYOUT) -> PairRows:
    """Read a CSV or JSON Lines file. Each row is named by its line."""
    text = read_text(path)
    as_json = path.suffix.lower() == ".jsonl" or text.lstrip()[:1] in ("{", "[")
    lines = _json_lines(path, text) if as_json else records(path, layout.required, strip=False)
    rows = {(name := f"{path.name}, line {line}"): _checked(name, row, layout) for line, row in lines}
    if not_text := [name for name, row in rows.items() if not all(isinstance(value, str) for value in row[:2])]:
        raise UsageError(f"{not_text[0]}: a prompt must be text.")
    if not rows:
        raise UsageError(f"{path} holds no pair. Add a row with a {', '.join(layout.required)}.")
    return rows


def rows_from(given: Any, layout: RowLayout = USUAL_LAYOUT) -> PairRows:
    """Read the rows of a file, of a DataFrame, or of a list of mappings or tuples."""
    if isinstance(given, str | PathLike):
        return read(Path(given), layout)
    listed = given.to_dict("records") if hasattr(given, "columns") else given if isinstance(given, Iterable) else []
    rows = {}
    for number, row in enumerate(listed):
        if isinstance(row, tuple | list) and len(row) in (len(COLUMNS), len(layout.required)):
            row = dict(zip(layout.columns, row, strict=False))
        if not isinstance(row, Mapping):
            raise UsageError(f"Row {number} must hold a {', '.join(layout.required)}.")
        rows[f"row {number}"] = _checked(f"row {number}", row, layout)
    if not rows:
        raise UsageError("Give one or more pairs, as a file, a DataFrame or a list of rows.")
    return rows


def _checked(name: str, row: Mapping[Any, Any], layout: RowLayout) -> list[Any]:
    """Return a row's prompts and answers."""
    row = {str(column).strip().lower(): value for column, value in row.items()}
    empty = [column for column in layout.columns if row.get(column) is None or not str(row[column]).strip(" ")]
    if missing := [column for column in empty if column in layout.required]:
        raise UsageError(f"{name}: `{missing[0]}` is missing or empty. Fill it in.")
    source, target, *answers = layout.columns
    read = (_answers(f"{name}: `{column}`", row[column], layout) if column not in empty else [] for column in answers)
    return [row[source], row[target], *read]


def _answers(where: str, value: Any, layout: RowLayout) -> str | list[Any]:
    if isinstance(value, str) and layout.token_ids:
        try:
            value = json.loads(value)
        except ValueError:
            raise UsageError(f"{where} is {value!r}, which is not a token id or a list of them.") from None
    if isinstance(value, str) and LOOKS_LIKE_A_LIST.fullmatch(value):
        raise UsageError(
            f"{where} looks like a list of answers, but is text. Save the pairs as JSON Lines, and write even one such "
            "answer inside a list. For token ids, add --token-ids (`token_ids=True` in Python)."
        )
    if isinstance(value, tuple) and not all(isinstance(entry, str) for entry in value):
        raise UsageError(f"{where} is a tuple, which could be several answers or one's tokens. Give a list of answers.")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str) or not isinstance(value, Iterable):
        answer = _answer(where, value, layout)
        return answer if isinstance(answer, str) else [answer]
    if not (answers := [_answer(where, entry, layout) for entry in value]):
        raise UsageError(f"{where} is an empty list. Give one or more answers.")
    return sorted(answers, key=str) if isinstance(value, set | frozenset) else answers


def _answer(where: str, value: Any, layout: RowLayout) -> str | list[int]:
    """Return one answer as text or as token ids. An integer is text, unless the layout says otherwise."""

    def is_integer(entry: Any) -> bool:
        return isinstance(entry, Integral) and not isinstance(entry, bool)

    if layout.token_ids and isinstance(value, tuple | list) and value and all(map(is_integer, value)):
        return [*map(int, value)]
    if layout.token_ids and is_integer(value):
        return [int(value)]
    if not layout.token_ids and (is_integer(value) or (isinstance(value, str) and value.strip(" "))):
        return str(value)
    as_text = "Write it as text, in quotation marks. For token ids, add --token-ids (`token_ids=True` in Python)"
    raise UsageError(f"{where} is {value!r}. {'Write a token id' if layout.token_ids else as_text}.")


def _json_lines(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in ((number, line) for number, line in enumerate(text.split("\n"), start=1) if line.strip()):
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {number}: {error.msg}. Write one whole JSON object on each line.") from None
        if not isinstance(row, dict):
            raise UsageError(f"{path}, line {number}: this is not a JSON object. Write one object on each line.")
        yield number, row
