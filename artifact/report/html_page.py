"""Builds report.html, a single file that needs no network and runs no script. Its layout is in `templates/`."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from artifact.base.near_ties import to_text
from artifact.base.paths import PACKAGE
from artifact.report import claim_summaries, examples, remarks, wording
from artifact.report.outcome import Outcome
from artifact.report.paths import CHOICES
from artifact.report.rendering import BESIDE
from artifact.report.sections import ExhibitSection
from artifact.report.tracing import NOT_STORED, CellTrace
from artifact.store.expected import NAMES
from artifact.verify.calibration import record_of
from artifact.verify.changed_params import departures
from artifact.verify.review import Review
from artifact.verify.verdicts import VERDICT_STATUSES

LOADER = FileSystemLoader(Path(__file__).with_name("templates"))
TEMPLATES = Environment(loader=LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
TEMPLATES.filters["png"] = lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}"
TEMPLATES.globals |= {"remarks": remarks, "wording": wording, "to_text": to_text, "record_of": record_of}
TEMPLATES.globals |= {"words": VERDICT_STATUSES, "beside": BESIDE, "not_stored": NOT_STORED}
TEMPLATES.globals |= {"claim_summaries": claim_summaries}


def page(review: Review, sections: Sequence[ExhibitSection]) -> str:
    """Return the HTML of a run's report."""
    workspace = review.workspace
    measurements = review.results.measurements if review.results else {}
    source_files = sorted({path for section in sections for path in section.code})
    choices = [line for line in CHOICES.read_text("utf-8").splitlines() if line.startswith("| `")]
    return TEMPLATES.get_template("page.html.jinja").render(
        review=review,
        workspace=workspace,
        departures=departures(workspace.params, workspace.name),
        expected_from=NAMES[workspace.profile.expected],
        outcome=Outcome(review),
        examples=list(examples.of_each_paper(review.results, sections)),
        papers=list(dict.fromkeys(section.exhibit.paper for section in sections)),
        sections=sections,
        traces={section.exhibit.id: list(_traces(review, section)) for section in sections},
        manifests={task: measurement.manifest for task, measurement in measurements.items()},
        sources={path: (PACKAGE / path).read_text("utf-8") for path in source_files},
        choices=[[entry.strip().replace("`", "") for entry in row.strip("|").split(" | ")] for row in choices],
    )


def _traces(review: Review, section: ExhibitSection) -> Iterator[CellTrace]:
    """Trace one cell of each panel as an example: one that differs if there is one, and else the middle one."""
    if review.results:
        for panel in section.rendering.view.panels:
            differing = (cell for cell in panel.all_seeds if (v := review.verdict_of(cell)) and v.status == "differs")
            yield CellTrace(review.results, next(differing, list(panel.by_key.values())[len(panel.by_key) // 2]))
