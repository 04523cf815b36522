"""The values that a profile is compared with. Nothing that measures or derives a cell imports this."""

import re
from dataclasses import dataclass, field
from functools import cache

from artifact.base.paths import DATA
from artifact.base.readings import Value, parse
from artifact.base.records import records
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.store.cells_file import read_cells
from artifact.study.cells import Place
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
    elsewhere: dict[Place, dict[Value, float]] = field(default_factory=dict)


def published() -> list[Expected]:
    return [row for paper in PAPERS.values() if paper.published for row in _published(paper.published)]


def of(profile: Profile) -> list[Expected]:
    if profile.expected == "published":
        return published()
    return _reference() if profile.expected == "reference" else []


def _matches(cell: str, *patterns: str | None) -> bool:
    return any(re.fullmatch(pattern, cell) for pattern in patterns if pattern)


@cache
def _published(published: Published) -> list[Expected]:
    columns = ("exhibit", "model", "cell", "value", "spread", "kind", "source", "alternatives", "note")
    return [
        Expected(
            row["exhibit"],
            row["model"],
            row["cell"],
            parse(row["value"]),
            row["kind"],
            row["source"] == published.headline_source
            and not _matches(row["cell"], EXHIBITS[row["exhibit"]].supporting),
            spread=float(row["spread"] or 0),
            alternatives=tuple(parse(text) for text in row["alternatives"].split("|") if text),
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
            not _matches(cell.name, EXHIBITS[cell.exhibit].supporting, EXHIBITS[cell.exhibit].unsteady),
            cell.dtype,
            cell.seed,
            ties=cell.ties,
            elsewhere=cell.elsewhere,
        )
        for cell in read_cells(REFERENCE).values()
    ]
