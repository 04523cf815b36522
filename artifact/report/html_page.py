"""report.html: one file that needs no network and runs no script."""

import base64
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from artifact.base.near_ties import to_text
from artifact.base.paths import PACKAGE
from artifact.report import remarks, wording
from artifact.report.claims_table import LEGEND, claims_table
from artifact.report.explanation import interval_sentence
from artifact.report.paths import CHOICES
from artifact.report.rendering import BESIDE
from artifact.report.sections import Section
from artifact.report.tracing import NOT_STORED, CellTrace
from artifact.store.expected import NAMES
from artifact.verify.calibration import record_of
from artifact.verify.review import Review
from artifact.verify.verdicts import WORDS

SAMPLE_ROWS, SAMPLE_RUNS = 2, 2


def templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    found = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    found.filters["png"] = lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}"
    found.globals |= {
        "to_text": to_text,
        "words": WORDS,
        "beside": BESIDE,
        "not_stored": NOT_STORED,
        "record_of": record_of,
    }
    found.globals |= {"remarks": remarks, "wording": wording}
    return found


def page(review: Review, sections: Sequence[Section]) -> str:
    workspace, command = review.workspace, review.workspace.results / "command"
    stored = review.results.measurements if review.results else {}
    return (
        templates()
        .get_template("page.html.jinja")
        .render(
            review=review,
            workspace=workspace,
            expected_from=NAMES[workspace.profile.expected],
            claims=claims_table(review),
            legend=LEGEND,
            sections=sections,
            samples={section.exhibit.id: list(_samples(review, section)) for section in sections},
            command=command.read_text("utf-8")
            if command.exists()
            else f"artifact reproduce --profile {workspace.name}",
            manifests={task: measurement.manifest for task, measurement in stored.items()},
            sources={
                path: (PACKAGE / path).read_text("utf-8") for path in sorted({p for s in sections for p in s.code})
            },
            choices=list(_choices()),
        )
    )


def _samples(review: Review, section: Section) -> Iterator[dict[str, Any]]:
    """Trace one cell of each panel: one that differs if there is one, and else one from the middle."""
    verdicts = {verdict.cell.id: verdict for verdict in section.verdicts if verdict.cell}
    for panel in section.rendering.view.panels if review.results else ():
        assert review.results
        differing = (cell for cell in panel.all_seeds if cell.id in verdicts and verdicts[cell.id].word == "differs")
        cell = next(differing, list(panel.by_key.values())[len(panel.by_key) // 2])
        trace, verdict = CellTrace(review.results, cell), verdicts.get(cell.id)
        why = (interval_sentence(verdict), trace.choices()) if verdict and verdict.word == "differs" else None
        rows = list(islice(trace.rows(SAMPLE_RUNS), SAMPLE_ROWS))
        yield {"cell": cell, "verdict": verdict, "why": why, "functions": trace.functions(), "rows": rows}


def _choices() -> Iterator[list[str]]:
    """Yield the rows of the tables in docs/choices.md."""
    for line in CHOICES.read_text("utf-8").splitlines():
        if line.startswith("| `"):
            yield [entry.strip().replace("`", "") for entry in line.strip("|").split(" | ")]
