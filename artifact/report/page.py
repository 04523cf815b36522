"""report.html: one file that needs no network and runs no script."""

import base64
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from artifact.base.imports import needed_files
from artifact.base.paths import PACKAGE
from artifact.base.readings import show
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS
from artifact.report.places import CHOICES
from artifact.report.rendering import view_of
from artifact.store.expected import NAMES
from artifact.store.results import Results
from artifact.study.exhibit import Exhibit
from artifact.verify.review import Review
from artifact.verify.verdicts import WORDS, Verdict

AMISS = ("near-tie", "disputed", "differs")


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


def page(review: Review) -> str:
    workspace, results = review.workspace, review.results
    assert results is not None
    verdicts = defaultdict(list)
    for verdict in review.verdicts:
        verdicts[verdict.expected.exhibit].append(verdict)
    exhibits = [_section(results, EXHIBITS[name], verdicts[name]) for name in EXHIBITS if name in review.selected]
    manifests = {task: manifest for task in workspace.tasks() if (manifest := workspace.manifest(task))}
    claims = defaultdict(list)
    for finding in review.claims:
        claims[finding.claim.paper, finding.claim.number].append(finding)
    command = workspace.results / "command"
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html.jinja").render(
        review=review,
        workspace=workspace,
        meaning=review.meaning(review.exit_code),
        expected_from=NAMES[workspace.profile.expected],
        words=WORDS,
        show=show,
        claims=list(claims.values()),
        exhibits=exhibits,
        command=command.read_text() if command.exists() else f"artifact reproduce --profile {workspace.name}",
        manifests=manifests,
        sources={path: (PACKAGE / path).read_text() for path in sorted({p for e in exhibits for p in e["code"]})},
        choices=list(_choices()),
    )


def _section(results: Results, exhibit: Exhibit, verdicts: list[Verdict]) -> dict[str, Any]:
    figure, rows = results.workspace.figures / f"{exhibit.id}.png", comparisons(verdicts)
    view = view_of(results, exhibit)
    # A figure on disk with no current measurement behind it is that of an earlier run.
    drawn = exhibit.figure and figure.exists() and view.panels
    return {
        "exhibit": exhibit,
        "table": exhibit.table(view) if exhibit.table else None,
        "figure": base64.b64encode(figure.read_bytes()).decode() if drawn else None,
        "missing": results.missing(exhibit),
        "rows": rows,
        "dtypes": sorted({verdict.dtype for verdict in verdicts}),
        "counts": Counter(verdict.word for verdict in verdicts),
        "amiss": any(row.amiss for row in rows),
        "code": _code(exhibit),
    }


def _code(exhibit: Exhibit) -> list[str]:
    """Return the papers' files that measure an exhibit, and then those that derive and draw it."""
    entries = [EXPERIMENTS[name].entry.partition(":")[0] for name in exhibit.reads]
    needed = (file for modules in (entries, [exhibit.module]) for file in needed_files(*modules))
    return list(
        dict.fromkeys(file.relative_to(PACKAGE).as_posix() for file in needed if PACKAGE / "papers" in file.parents)
    )


def _choices() -> Iterator[list[str]]:
    """The rows of the tables in docs/choices.md."""
    for line in CHOICES.read_text().splitlines():
        if line.startswith("| `"):
            yield [entry.strip().replace("`", "") for entry in line.strip("|").split(" | ")]
