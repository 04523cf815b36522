"""The values that a profile is compared with. Nothing that measures or derives a cell imports this."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

from artifact.base.csv_io import records
from artifact.base.near_ties import Value, from_text
from artifact.base.paths import DATA
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.store.cells_file import read_cells
from artifact.study.cells import TiedPlace
from artifact.study.paper import Published
from artifact.study.params import Profile

PUBLISHED = [paper.published.file for paper in PAPERS.values() if paper.published]
AUTHORS_RUNS = [run for paper in PAPERS.values() if paper.published and (run := paper.published.authors_run)]
REFERENCE = DATA / "paper_tables" / "reference" / "small.csv"
NAMES = {"published": "published", "reference": "reference run", "nothing": ""}


@dataclass(frozen=True)
class Expected:
    exhibit: str
    model: str
    cell: str
    value: Value
    kind: str
    headline: bool
    dtype: str | None = None  # A published value is expected of every precision and seed.
    seed: int | None = None
    spread: float = 0
    alternatives: tuple[Value, ...] = ()
    note: str = ""
    source: str = ""  # The document or run that a published value is from.
    ties: dict[Value, float] = field(default_factory=dict)  # What nearly came out in the reference run.
    elsewhere: dict[TiedPlace, dict[Value, float]] = field(default_factory=dict)


def published() -> list[Expected]:
    return [row for paper in PAPERS.values() if paper.published for row in _published(paper.published)]


def of(profile: Profile) -> list[Expected]:
    if profile.expected == "published":
        return published()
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
    return [
        Expected(
            row["exhibit"],
            row["model"],
            row["cell"],
            from_text(row["value"]),
            row["kind"],
            row["source"] == published.headline_source and not _is_supporting(row["exhibit"], row["cell"]),
            spread=float(row["spread"] or 0),
            alternatives=tuple(from_text(text) for text in row["alternatives"].split("|") if text),
            note=row["note"],
            source=row["source"],
        )
        for _, row in records(published.file, columns)
    ]


@cache
def _reference() -> list[Expected]:
    return [
        Expected(
            cell.exhibit,
            cell.model,
            cell.name,
            cell.value,
            cell.kind,
            cell.dtype == "fp32" or not _is_supporting(cell.exhibit, cell.name),
            cell.dtype,
            cell.seed,
            ties=cell.ties,
            elsewhere=cell.elsewhere,
        )
        for cell in read_cells(REFERENCE).values()
    ]
