"""CSV and YAML as text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML

# Where a formula begins. A minus sign is harmless before a number that stands alone, or opens one of our lists.
FORMULA = re.compile(r"^(?=[=+@\t\r]|-(?![\d.]+(?:e[-+]?\d+)?(?:[:, ][^+*!]*)?$))")


def unescaped(entry: str) -> str:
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


def yaml_text(content: Any) -> str:
    """Return YAML with blocks for what is nested, and one line for a list or mapping of plain values."""
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.sort_base_mapping_type_on_output = 116, False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(content, out)
    return out.getvalue()
