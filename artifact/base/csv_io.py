"""Reading CSV files however a spreadsheet or an editor saved them, and writing ones that are safe to open."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from artifact.base.errors import UsageError

DELIMITERS = ",;\t"
# Matches the start of a text that a spreadsheet would run as a formula. A leading minus sign is harmless if it belongs
# to a plain number, or to the first number of one of our lists.
FORMULA = re.compile(r"^(?=[=+@\t\r]|-(?![\d.]+(?:e[-+]?\d+)?(?:[:, ][^+*!]*)?$))")


def read_text(path: Path) -> str:
    """Return the text of a user's UTF-8 file, without any byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None


def records(path: Path, required: Sequence[str], *, strip: bool = True) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the fields, by lower-case column name, of each row that is not blank.

    The delimiter is whichever of comma, semicolon and tab the header uses most. The header must have the `required`
    columns. With `strip=False`, spaces around a field are kept as part of it.
    """
    text = read_text(path)
    try:
        heading = next((line for line in text.splitlines() if line.strip(DELIMITERS + ' "')), "")
        reader = csv.reader(io.StringIO(text), delimiter=max(DELIMITERS, key=heading.count), strict=True)
        rows = [(reader.line_num, [*map(str.strip, row)] if strip else row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from None
    (first, header), *body = rows or [(1, [])]
    if not strip and any(name.startswith(" ") and name.strip() for name in header):
        raise UsageError(f"{path}, line {first}: the spaces after separators would count as text. Remove them.")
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
    """Remove the apostrophe that `csv_text` puts before a text that looks like a formula."""
    return entry[1:] if entry.startswith("'") and FORMULA.match(entry[1:]) else entry


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return rows as CSV. A text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for row in [header, *rows]:
        writer.writerow(FORMULA.sub("'", entry) if isinstance(entry, str) else entry for entry in row)
    return out.getvalue()


def rows_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Return mappings as CSV with these columns. A missing key gives an empty field."""
    return csv_text(columns, ([row.get(name, "") for name in columns] for row in rows))
