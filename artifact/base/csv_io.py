"""Reading CSV files as a spreadsheet or an editor may have saved them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from artifact.base.errors import UsageError

DELIMITERS = ",;\t"
# Where a formula begins. A minus sign is harmless before a number that stands alone, or opens one of our lists.
FORMULA = re.compile(r"^(?=[=+@\t\r]|-(?![\d.]+(?:e[-+]?\d+)?(?:[:, ][^+*!]*)?$))")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None


def records(path: Path, required: Sequence[str], *, strip: bool = True) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row that is not blank, with its line. Fields are split by whatever splits the header."""
    text = read_text(path)
    try:
        heading = next((line for line in text.splitlines() if line.strip(DELIMITERS + ' "')), "")
        reader = csv.reader(io.StringIO(text), delimiter=max(DELIMITERS, key=heading.count), strict=True)
        rows = [(reader.line_num, [*map(str.strip, row)] if strip else row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from None
    (first, header), *body = rows or [(1, [])]
    if not strip and any(name.startswith(" ") and name.strip() for name in header):
        raise UsageError(f"{path}, line {first}: the spaces after separators would count as text. Take them out.")
    header = [name.strip().lower() for name in header]
    for name in [*required, *filter(None, header)]:
        if header.count(name) != 1:
            fix = f"It must be the first line, and name: {', '.join(required)}"
            raise UsageError(f"{path}, line {first}: the header needs '{name}' once. {fix}.")
    for line, row in body:
        if any(row[len(header) :]) or len(row) <= max(map(header.index, required)):
            raise UsageError(f"{path}, line {line}: {len(row)} fields, but the header has {len(header)}.")
        yield line, dict.fromkeys(header, "") | dict(zip(header, row, strict=False))


def unescape_formula(entry: str) -> str:
    """Undo what `csv_text` does to a text that looks like a formula."""
    return entry[1:] if entry.startswith("'") and FORMULA.match(entry[1:]) else entry


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A leading apostrophe keeps a spreadsheet from running a text as a formula."""
    out = io.StringIO()
    escaped = (
        [FORMULA.sub("'", entry) if isinstance(entry, str) else entry for entry in row] for row in [header, *rows]
    )
    csv.writer(out, lineterminator="\n").writerows(escaped)
    return out.getvalue()


def rows_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    return csv_text(columns, ([row.get(name, "") for name in columns] for row in rows))
