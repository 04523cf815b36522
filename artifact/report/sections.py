"""Collects what the HTML and Markdown pages both show: a section for each exhibit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from artifact.base.imports import needed_files
from artifact.base.paths import PACKAGE
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS
from artifact.report.rendering import Rendering
from artifact.store.grouping import group_by
from artifact.study.exhibit import Exhibit, Table
from artifact.verify.review import Review, noting_faults
from artifact.verify.verdicts import Verdict


@dataclass(frozen=True)
class VerdictRow:
    """One cell of one model, with a verdict for each precision. Seeds that gave the same result share a row."""

    model: str
    cell: str
    seeds: list[int]
    by_dtype: dict[str, Verdict]

    @property
    def has_mismatch(self) -> bool:
        """Whether the cell was compared in some precision and was not a plain match."""
        return any(verdict.status not in ("match", "not-run") for verdict in self.by_dtype.values())

    @property
    def notes(self) -> list[str]:
        """The distinct notes on the verdicts that are not matches."""
        return list(dict.fromkeys(v.note for v in self.by_dtype.values() if v.note and v.status != "match"))


@dataclass
class ExhibitSection:
    """All that the pages show of one exhibit. A table or figure that could not be made is None."""

    exhibit: Exhibit
    rendering: Rendering
    verdicts: list[Verdict]
    table: Table | None = None
    figure: Path | None = None
    findings: Sequence[str] = ()  # What the exhibit shows about each trained model.

    @cached_property
    def rows(self) -> list[VerdictRow]:
        """The rows of the table that puts measured values beside expected ones."""
        rows: dict[tuple, VerdictRow] = {}
        by_seed = group_by(self.verdicts, lambda v: (v.expected.model, v.expected.cell, v.seed))
        for (model, cell, seed), verdicts in by_seed.items():
            outcome = [(v.dtype, v.status, v.expected.value, v.cell and v.cell.value) for v in verdicts]
            row = rows.setdefault((model, cell, *outcome), VerdictRow(model, cell, [], {v.dtype: v for v in verdicts}))
            row.seeds.extend([] if seed is None else [seed])
        return list(rows.values())

    @property
    def counts(self) -> Counter:
        """How many verdicts have each status."""
        return Counter(verdict.status for verdict in self.verdicts)

    @property
    def has_mismatch(self) -> bool:
        """Whether any cell was compared and was not a plain match."""
        return any(row.has_mismatch for row in self.rows)

    @property
    def is_main_result(self) -> bool:
        """Whether a front page shows it: it has findings, or a featured figure."""
        return bool(self.findings or (self.exhibit.featured and self.figure))

    @property
    def code(self) -> list[str]:
        """The papers' files that measure the exhibit, and then those that derive and draw it."""
        entries = [entry.partition(":")[0] for name in self.exhibit.reads for entry in EXPERIMENTS[name].entries]
        needed = (file for modules in (entries, [self.exhibit.module]) for file in needed_files(*modules))
        paths = (file.relative_to(PACKAGE).as_posix() for file in needed)
        return list(dict.fromkeys(path for path in paths if path.startswith("papers/")))


@contextmanager
def tolerating_faults(review: Review, exhibit: str, outputs: Sequence[Path] = ()) -> Iterator[None]:
    """Keep an error in making one exhibit from stopping the report.

    A user's file may lack the cells that a table or figure needs, or have text in them. The exhibit is then left out,
    and its earlier `outputs` are deleted. Measurements always have every cell, so there an error is our bug, and the
    review reports it.
    """
    faults: dict[str, str] = review.undrawn if review.results else {}
    with noting_faults(exhibit, faults):
        yield
    if faults and not review.results:
        for path in outputs:
            path.unlink(missing_ok=True)


def renderings(review: Review) -> list[Rendering]:
    """Return a rendering of each selected exhibit, in the catalog's order."""
    cells = group_by(review.cells, lambda cell: cell.exhibit)
    selected = (exhibit for name, exhibit in EXHIBITS.items() if name in review.selected)
    return [Rendering(review.workspace, exhibit, cells.get(exhibit.id, []), review.results) for exhibit in selected]


def sections(review: Review) -> list[ExhibitSection]:
    """Return a section for each selected exhibit. The figures must have been written already."""
    return [_section(review, rendering) for rendering in renderings(review)]


def _section(review: Review, rendering: Rendering) -> ExhibitSection:
    exhibit = rendering.exhibit
    section = ExhibitSection(exhibit, rendering, [v for v in review.verdicts if v.expected.exhibit == exhibit.id])
    with tolerating_faults(review, exhibit.id):
        view = rendering.view
        section.table = exhibit.table(view) if exhibit.table else None
        trained = [panel for panel in view.panels if not view.params.models[panel.model].random_weights]
        section.findings = [f"{panel.name}: {exhibit.finding(panel)}" for panel in trained if exhibit.finding]
    # A figure on disk with no cells behind it belongs to an earlier run.
    if exhibit.figure and rendering.picture.exists() and rendering.view.panels and exhibit.id not in review.undrawn:
        section.figure = rendering.picture
    return section
