"""What the report shows of each exhibit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from artifact.base.imports import needed_files
from artifact.base.paths import PACKAGE
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS
from artifact.report.rendering import Rendering
from artifact.study.exhibit import Exhibit, Table
from artifact.verify.review import Review, noting_faults
from artifact.verify.verdicts import Verdict

AMISS = ("near-tie", "rounding", "disputed", "differs")


@dataclass(frozen=True)
class Comparison:
    """One cell of one model, with a verdict for each precision. Seeds that agree share a row."""

    model: str
    cell: str
    seeds: list[int]
    by_dtype: dict[str, Verdict]

    @property
    def amiss(self) -> bool:
        return any(verdict.word in AMISS for verdict in self.by_dtype.values())

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(v.note for v in self.by_dtype.values() if v.note and v.word != "match"))


def comparisons(verdicts: Iterable[Verdict]) -> list[Comparison]:
    by_seed: dict[tuple, dict[str, Verdict]] = defaultdict(dict)
    for verdict in verdicts:
        by_seed[verdict.expected.model, verdict.expected.cell, verdict.seed][verdict.dtype] = verdict
    rows: dict[tuple, Comparison] = {}
    for (model, cell, seed), by_dtype in by_seed.items():
        outcome = [(dtype, v.word, v.expected.value, v.cell and v.cell.value) for dtype, v in by_dtype.items()]
        row = rows.setdefault((model, cell, *outcome), Comparison(model, cell, [], by_dtype))
        row.seeds.extend([] if seed is None else [seed])
    return list(rows.values())


@dataclass(frozen=True)
class Section:
    exhibit: Exhibit
    rendering: Rendering
    table: Table | None
    figure: Path | None
    verdicts: list[Verdict]
    rows: list[Comparison]
    findings: list[str]  # What was found on each trained model.

    @property
    def counts(self) -> Counter:
        return Counter(verdict.word for verdict in self.verdicts)

    @property
    def amiss(self) -> bool:
        return any(row.amiss for row in self.rows)

    @property
    def code(self) -> list[str]:
        """The papers' files that measure the exhibit, and then those that derive and draw it."""
        entries = [EXPERIMENTS[name].entry.partition(":")[0] for name in self.exhibit.reads]
        needed = (file for modules in (entries, [self.exhibit.module]) for file in needed_files(*modules))
        return list(
            dict.fromkeys(file.relative_to(PACKAGE).as_posix() for file in needed if PACKAGE / "papers" in file.parents)
        )


@contextmanager
def tolerating_faults(review: Review, exhibit: str, outputs: Sequence[Path] = ()) -> Iterator[None]:
    """Someone's file may lack the cells that a table or figure needs, or hold text in them. It is then left out.

    From measurements every cell is there, so an error is a fault of ours, and the review reports it.
    """
    faults: dict[str, str] = review.undrawn if review.results else {}
    with noting_faults(exhibit, faults):
        yield
    for path in outputs if faults and not review.results else ():
        path.unlink(missing_ok=True)


def _findings(rendering: Rendering) -> list[str]:
    finding, view = rendering.exhibit.finding, rendering.view
    trained = [panel for panel in view.panels if not view.params.models[panel.model].random_weights]
    return [f"{panel.name}: {finding(panel)}" for panel in trained] if finding else []


def rendering_of(review: Review, name: str) -> Rendering:
    return Rendering(
        review.workspace, EXHIBITS[name], [cell for cell in review.cells if cell.exhibit == name], review.results
    )


def sections(review: Review) -> list[Section]:
    found = []
    for name in (name for name in EXHIBITS if name in review.selected):
        rendering, exhibit, table = rendering_of(review, name), EXHIBITS[name], None
        findings = []
        with tolerating_faults(review, name):
            table = exhibit.table(rendering.view) if exhibit.table else None
            findings = _findings(rendering)
        # A figure on disk with no cells behind it is that of an earlier run.
        figure = rendering.picture
        current = rendering.view.panels and name not in review.undrawn
        drawn = figure if exhibit.figure and figure.exists() and current else None
        verdicts = [verdict for verdict in review.verdicts if verdict.expected.exhibit == name]
        found.append(Section(exhibit, rendering, table, drawn, verdicts, comparisons(verdicts), findings))
    return found
