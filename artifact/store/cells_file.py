"""Reads a CSV file of cells, which may come from another implementation or have been saved by a spreadsheet."""

import math
import re
from pathlib import Path
from typing import Any

from artifact.base.csv_io import records, unescape_formula
from artifact.base.errors import UsageError, did_you_mean
from artifact.base.near_ties import Reading, from_text
from artifact.base.schema import DTYPES
from artifact.study.cells import KEY_COLUMNS, Cell, parse_elsewhere
from artifact.study.keys import as_key

DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
COLUMNS_WITH_NUMBERS = ("value", "seed", "n", "sd", "low", "high", "ties", "elsewhere")


def read_cells(path: Path) -> dict[int, Cell]:
    """Return a file's cells by line number. A malformed or repeated row raises a `UsageError` naming its line."""
    cells: dict[int, Cell] = {}
    lines: dict[tuple, dict[int | None, int]] = {}
    for line, row in records(path, KEY_COLUMNS):
        try:
            cell = cells[line] = _cell({name: unescape_formula(entry) for name, entry in row.items()})
        except ValueError as error:
            raise UsageError(f"{path}, line {line}: {error}") from None
        by_seed = lines.setdefault((cell.exhibit, cell.model, cell.dtype, cell.name), {})
        for seed, earlier in by_seed.items():
            if seed == cell.seed or None in (seed, cell.seed):  # A row without a seed stands for all of them.
                raise UsageError(f"{path}, line {line}: this cell is also on line {earlier}. Remove one.")
        by_seed[cell.seed] = line
    return cells


def _cell(row: dict[str, str]) -> Cell:
    row = row | {name: DECIMAL_COMMA.sub(".", row[name]) for name in COLUMNS_WITH_NUMBERS if name in row}

    def number(column: str, kind: Any = int | float) -> Any:
        value = from_text(row.get(column) or "none")
        if value is not None and not isinstance(value, kind):
            raise ValueError(f"{column} must be {'a whole' if kind is int else 'a'} number or empty, not '{value}'.")
        return value

    for column in ("exhibit", "model", "cell", "value"):
        if not row[column]:
            fix = "Write `none` if there is no value." if column == "value" else "Fill it in."
            raise ValueError(f"{column} is empty. {fix}")
    if row["dtype"] not in DTYPES:
        raise ValueError(f"there is no precision '{row['dtype']}'. {did_you_mean(row['dtype'], DTYPES)}")
    try:
        reading = Reading.from_columns(row["value"], row.get("ties", ""))
    except ValueError:
        raise ValueError(f"ties must be pairs such as 8:0.125|9:0.25, not '{row['ties']}'.") from None
    try:
        elsewhere = parse_elsewhere(row.get("elsewhere", ""))
    except ValueError:
        example = "0.4:0.125@EXHIBIT/CELL=24"
        raise ValueError(f"elsewhere must be entries such as {example}, not '{row['elsewhere']}'.") from None
    gaps = [gap for ties in (reading.ties, *elsewhere.values()) for gap in ties.values()]
    if impossible := [gap for gap in gaps if not 0 <= gap < math.inf]:
        raise ValueError(f"a tie's gap is the number of logits by which a value lost, so it cannot be {impossible[0]}.")
    fields: dict[str, Any] = {column: row[column] for column in ("exhibit", "model", "dtype")}
    fields |= {column: number(column) for column in ("sd", "low", "high")}
    fields |= {column: number(column, int) for column in ("n", "seed")}
    return Cell(as_key(row["cell"]), reading.value, row.get("kind", ""), reading.ties, elsewhere=elsewhere, **fields)
