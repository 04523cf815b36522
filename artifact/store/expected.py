"""The values that a run is compared with: those of the papers' authors, or those of our reference run.

No code that measures or derives a cell imports this module, so an expected value cannot leak into a result.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from artifact.base.csv_io import records
from artifact.base.near_ties import Value, from_text
from artifact.base.paths import DATA
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.store.cells_file import read_cells
from artifact.store.grouping import group_by
from artifact.study.cells import Cell, TiedPlace
from artifact.study.paper import Published
from artifact.study.params import Profile

PUBLISHED = [paper.published.file for paper in PAPERS.values() if paper.published]
AUTHORS_RUNS = [run for paper in PAPERS.values() if paper.published and (run := paper.published.authors_run)]
UNPUBLISHED = [file for paper in PAPERS.values() if paper.published and (file := paper.published.unpublished)]
REFERENCE = DATA / "paper_tables" / "reference" / "small.csv"
NAMES = {"published": "published", "reference": "reference run", "nothing": ""}
NOT_PUBLISHED = "Recorded by the authors, and not published."


@dataclass(frozen=True)
class Expected:
    """The value that one cell of one model is expected to have."""

    exhibit: str
    model: str
    cell: str
    value: Value
    kind: str  # Selects the tolerance.
    headline: bool  # Whether it sets the exit code by default. Other cells are called supporting.
    dtype: str | None = None  # A published value is expected of every precision and seed.
    seed: int | None = None
    spread: float = 0  # The spread that the paper prints beside the value.
    alternatives: tuple[Value, ...] = ()  # Other values that the authors recorded for the same cell.
    note: str = ""
    source: str = ""  # The document or run that a published value is from.
    ties: dict[Value, float] = field(default_factory=dict)  # The values that nearly won in the reference run.
    elsewhere: dict[TiedPlace, dict[Value, float]] = field(default_factory=dict)  # As in `Cell`.
    retrained: bool = False  # Whether it needs training. Its `spread` is then the range over our training seeds.
    unpublished: bool = False  # Whether the authors left its experiment out of the paper. It never sets the exit code.

    @classmethod
    def from_cell(cls, cell: Cell, *, headline: bool) -> "Expected":
        """Return the expectation that a later run reproduces this measured cell."""
        recorded = {name: getattr(cell, name) for name in ("dtype", "seed", "ties", "elsewhere")}
        return cls(cell.exhibit, cell.model, cell.name, cell.value, cell.kind, headline, **recorded)


def published() -> list[Expected]:
    """Return every value that the papers publish."""
    return [row for paper in PAPERS.values() if paper.published for row in _published(paper.published)]


@cache
def unpublished() -> list[Expected]:
    """Return the values of the experiments that the papers' authors recorded and did not publish."""
    return [
        Expected(
            cell.exhibit,
            cell.model,
            cell.name,
            cell.value,
            cell.kind,
            headline=False,
            note=NOT_PUBLISHED,
            unpublished=True,
        )
        for file in UNPUBLISHED
        for cell in read_cells(file).values()
    ]


def of(profile: Profile) -> list[Expected]:
    """Return the values that a profile is compared with. A profile may have none."""
    if profile.expected == "published":
        return [*published(), *unpublished()]
    return _reference() if profile.expected == "reference" else []


def deciding_dtype(profile: Profile, dtypes: Collection[str]) -> str:
    """Return which of a run's precisions sets its exit code.

    The papers ran in bf16. Our reference has both precisions, and only fp32 is the same on every machine.
    """
    preferred = "fp32" if profile.expected == "reference" else "bf16"
    return preferred if preferred in dtypes else next(iter(dtypes))


def _is_supporting(exhibit: str, cell: str) -> bool:
    return bool((pattern := EXHIBITS[exhibit].supporting) and re.fullmatch(pattern, cell))


@cache
def _published(published: Published) -> list[Expected]:
    columns = ("exhibit", "model", "cell", "value", "spread", "kind", "source", "alternatives", "note")
    rows = []
    for _, row in records(published.file, columns):
        texts: dict[str, Any] = {name: row[name] for name in ("exhibit", "model", "cell", "kind", "note", "source")}
        headline = row["source"] == published.headline_source and not _is_supporting(row["exhibit"], row["cell"])
        value, spread = from_text(row["value"]), float(row["spread"] or 0)
        alternatives = tuple(from_text(text) for text in row["alternatives"].split("|") if text)
        rows.append(Expected(value=value, headline=headline, spread=spread, alternatives=alternatives, **texts))
    return rows


@cache
def _reference() -> list[Expected]:
    cells = read_cells(REFERENCE).values()
    over_seeds = group_by(filter(_is_retrained, cells), _without_training_seed)
    rows = []
    for cell in cells:
        if _is_retrained(cell):
            values = [other.value for other in over_seeds[_without_training_seed(cell)]]
            spread = max(values) - min(values) if len(values) > 1 else 0
            rows.append(replace(Expected.from_cell(cell, headline=False), retrained=True, spread=spread))
        else:
            headline = cell.dtype == "fp32" or not _is_supporting(cell.exhibit, cell.name)
            rows.append(Expected.from_cell(cell, headline=headline))
    return rows


def _is_retrained(cell: Cell) -> bool:
    return bool((pattern := EXHIBITS[cell.exhibit].retrained) and re.fullmatch(pattern, cell.name))


def _without_training_seed(cell: Cell) -> tuple[str, ...]:
    """Return what the cells of one measure have in common, such as `seed1.accuracy` and `seed2.accuracy`."""
    return cell.exhibit, cell.model, cell.dtype, *(part for part in cell.key if not re.fullmatch(r"seed\d+", part))
