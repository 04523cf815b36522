"""Collects what the HTML and Markdown pages both show: a table of the claims, and a section for each exhibit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from artifact.base.imports import needed_files
from artifact.base.paths import PACKAGE
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS
from artifact.report import wording
from artifact.report.rendering import Rendering
from artifact.store.grouping import group_by
from artifact.study.claims import Claim
from artifact.study.exhibit import Exhibit, Table
from artifact.verify.claims import ALL_MODELS, in_authors_runs
from artifact.verify.review import Review, noting_faults
from artifact.verify.verdicts import Verdict

CLAIMS_HEADER = (
    "Claim",
    "Model",
    "The paper's test",
    "After our controls",
    "Place",
    "Evidence",
    "The author's own run",
)
LEGEND = (
    "Each claim is tested twice. “The paper's test” says whether we reproduced the paper's own evidence, and “After "
    "our controls” says whether the claim still stands when we add control experiments. “Place” says whether it holds "
    "at the paper's tokens and layers or elsewhere. A claim that names its place, and passes our test only at another, "
    "“does not hold as stated”. An effect is the probability that a patch gives the expected answer, minus that from a "
    "control patch. The last column is not our measurement: it applies the paper's test to a run that the paper's "
    "author recorded on the original checkpoints, and counts the models with each result."
)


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


def in_authors_run(claim: Claim) -> str:
    """Say on how many of the author's checkpoints the paper's test has each status."""
    statuses = [result.papers_test for result in in_authors_runs() if result.claim == claim]
    counts = Counter(sorted(status.replace("not-run", "not recorded") for status in statuses))
    return ", ".join(f"{status} on {count}" for status, count in counts.items())


def claims_table(review: Review) -> Table:
    """Return a row for each claim and model. A status that differs in the other precision is added in brackets."""
    precision, other_results = review.in_other_precision
    others = {(result.claim, result.model): result for result in other_results}

    def shown(status: str, other: str) -> str:
        return status if status == other or "not-run" in (status, other) else f"{status} ({other} in {precision})"

    rows = []
    for results in review.by_claim:
        claim = results[0].claim
        title, authors = f"{claim.paper} {claim.number}. {claim.text}", in_authors_run(claim)
        for result in (result for result in results if result.model != ALL_MODELS):
            other = others.get((claim, result.model), result)
            papers = shown(result.papers_test, other.papers_test)
            ours, figure = shown(wording.verdict(result), wording.verdict(other)), wording.key_figure(result.ours)
            rows.append([title, result.model, papers, ours, wording.place(result), figure, authors])
            title = authors = ""  # Only a claim's first row has them.
    return Table(CLAIMS_HEADER, rows)
