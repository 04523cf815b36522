"""The values that a profile is compared with. Nothing that measures or derives a cell imports this."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from artifact.config import Profile
from artifact.exhibits.cells import Place
from artifact.paths import DATA
from artifact.readings import Value, parse
from artifact.verify.records import read_cells, records

PUBLISHED = [DATA / "paper_tables" / "published" / f"{paper}.csv" for paper in ("routing", "countscope")]
REFERENCE = DATA / "paper_tables" / "reference" / "small.csv"
FILES = {"published": PUBLISHED, "reference": [REFERENCE], "nothing": []}
NAMES = {"published": "published", "reference": "reference run", "nothing": ""}
HEADLINE_SOURCES = {"routing": "paper", "countscope": "summary"}  # What stands in the two source documents.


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
    ties: dict[Value, float] = field(default_factory=dict)  # What nearly came out in the reference run.
    elsewhere: dict[Place, dict[Value, float]] = field(default_factory=dict)


def of(profile: Profile) -> list[Expected]:
    read = _published if profile.expected == "published" else _reference
    return [each for path in FILES[profile.expected] for each in read(path)]


def _can_decide(exhibit: str, cell: str) -> bool:
    """The prompts and images of s3 are wholly ours, and one tie anywhere in a chain of thought rewrites the rest."""
    return exhibit != "countscope-s3" and not cell.startswith("cot.")


@cache
def _published(path: Path) -> list[Expected]:
    columns = ("exhibit", "model", "cell", "value", "spread", "kind", "source", "alternatives", "note")
    return [
        Expected(
            row["exhibit"],
            row["model"],
            row["cell"],
            parse(row["value"]),
            row["kind"],
            row["source"] == HEADLINE_SOURCES[path.stem] and _can_decide(row["exhibit"], row["cell"]),
            spread=float(row["spread"] or 0),
            alternatives=tuple(parse(text) for text in row["alternatives"].split("|") if text),
            note=row["note"],
        )
        for _, row in records(path, columns)
    ]


@cache
def _reference(path: Path) -> list[Expected]:
    """One layer's entropy change is a difference of two values, and other kernels move it as far as its tolerance."""
    return [
        Expected(
            cell.exhibit,
            cell.model,
            cell.name,
            cell.value,
            cell.kind,
            _can_decide(cell.exhibit, cell.name) and not cell.name.endswith(".entropy_change"),
            cell.dtype,
            cell.seed,
            ties=cell.ties,
            elsewhere=cell.elsewhere,
        )
        for cell in read_cells(path).values()
    ]
