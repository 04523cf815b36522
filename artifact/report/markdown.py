"""The Markdown pages, for readers who only browse the repository: a short front page, and a page for each paper."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from artifact.base.paths import CLONE
from artifact.catalog.papers import PAPERS
from artifact.report import remarks, wording
from artifact.report.paths import COMPARISONS, SIGNATURE, paper_page, results_page
from artifact.report.rendering import BESIDE
from artifact.report.sections import LEGEND, ExhibitSection, claims_table
from artifact.study.exhibit import Exhibit, Table
from artifact.study.tables import escape_markdown as escape
from artifact.study.tables import markdown_rows
from artifact.verify.calibration import record_of
from artifact.verify.claims import ClaimResult
from artifact.verify.review import Review

LONGEST_OPEN = 12  # A table with more rows than this is collapsed.
RunSections = tuple[Review, Sequence[ExhibitSection]]


def pages(review: Review, sections: Sequence[ExhibitSection], beside: Sequence[RunSections] = ()) -> dict[Path, str]:
    """Return each page's text by its path. `beside` are other recorded runs, which the front page shows too."""
    blocks = {results_page(review.workspace): _front(review, sections, beside)}
    blocks |= {paper_page(review.workspace, paper): _paper(review, paper, sections) for paper in _papers(sections)}
    return {path: "\n\n".join(filter(None, paragraphs)) + "\n" for path, paragraphs in blocks.items()}


def _papers(sections: Sequence[ExhibitSection]) -> list[str]:
    return list(dict.fromkeys(section.exhibit.paper for section in sections))


def _link(page: Path, text: str, to: Path, anchor: str = "") -> str:
    return f"[{text}]({quote(os.path.relpath(to, page.parent)) if to != page else ''}{anchor and f'#{anchor}'})"


def _to_exhibit(page: Path, review: Review, exhibit: Exhibit) -> str:
    return _link(page, exhibit.id, paper_page(review.workspace, exhibit.paper), exhibit.id)


def _what_ran(review: Review) -> str:
    workspace = review.workspace
    names = ", ".join(workspace.params.models[key].name for key in workspace.profile.models.of())
    return f"**{escape(workspace.profile.label)}.** It ran {escape(names)}, in {' and '.join(review.dtypes)}."


def _front(review: Review, sections: Sequence[ExhibitSection], beside: Sequence[RunSections]) -> Iterator[str]:
    page, runs = results_page(review.workspace), [(review, sections), *beside]
    yield from ("# Results", _what_ran(review), SIGNATURE)
    yield from map(escape, [*remarks.devices(review), *remarks.staleness(review), *remarks.cautions(review)])
    if review.claims:
        yield from ("## Claims", escape(LEGEND), markdown_rows(claims_table(review)))
        papers = (paper for paper in _papers(sections) if PAPERS[paper].claims)
        links = (_link(page, paper, paper_page(review.workspace, paper), "claims") for paper in papers)
        yield f"The evidence is on each paper's page: {', '.join(links)}."
    for run, shown in runs:
        if findings := [(section.exhibit, text) for section in shown for text in section.findings]:
            yield from ("## What our own experiments found", _what_ran(run) if run is not review else "")
            yield "\n".join(f"- {escape(text)} ({_to_exhibit(page, run, exhibit)})" for exhibit, text in findings)
    drawn = [(run, section) for run, shown in runs for section in shown if section.figure]
    if featured := [(run, section) for run, section in drawn if section.exhibit.featured]:
        yield "## Figures"
    for run, section in featured:
        yield f"{_to_exhibit(page, run, section.exhibit)}: {escape(section.exhibit.caption)}"
        yield _figure(page, section)
    yield "## Every exhibit"
    for run, shown in runs:
        for paper in _papers(shown):
            links = (_to_exhibit(page, run, section.exhibit) for section in shown if section.exhibit.paper == paper)
            profile = f", in the profile `{run.workspace.name}`" if beside else ""
            yield f"**{_link(page, paper, paper_page(run.workspace, paper))}**{profile}: {', '.join(links)}"
    if beside and review.workspace.out == CLONE:
        for path in sorted(COMPARISONS.glob("*/compare.md")):
            yield _link(page, path.read_text("utf-8").partition("\n")[0].lstrip("# "), path)


def _paper(review: Review, paper: str, sections: Sequence[ExhibitSection]) -> Iterator[str]:
    page = paper_page(review.workspace, paper)
    yield from (f"# Results: {paper}", _what_ran(review), SIGNATURE, *map(escape, remarks.staleness(review)))
    yield f"{_link(page, 'The front page', results_page(review.workspace))} summarises the run."
    if claims := [findings for findings in review.by_claim if findings[0].claim.paper == paper]:
        yield "## Claims"
    exhibits = {section.exhibit.id: _to_exhibit(page, review, section.exhibit) for section in sections}
    for findings in claims:
        claim = findings[0].claim
        yield f"**{claim.paper} {claim.number}. {escape(claim.text)}** {record_of(claim)}"
        yield "\n".join(_evidence(findings, exhibits))
    yield "## Exhibits"
    for section in (section for section in sections if section.exhibit.paper == paper):
        yield from _exhibit(page, review, section)


def _evidence(findings: Iterable[ClaimResult], links: dict[str, str]) -> Iterator[str]:
    for finding in findings:
        read = dict.fromkeys(links.get(cell.exhibit, cell.exhibit) for cell in finding.cells)
        yield f"- {escape(finding.model)} {', '.join(read)}".rstrip()
        yield f"  - The paper's test: **{finding.papers_test}**. {escape(wording.evidence(finding.papers))}"
        verdict = escape(wording.verdict(finding))
        yield f"  - After our controls: **{verdict}**. {escape(wording.evidence(finding.ours))}"


def _figure(page: Path, section: ExhibitSection) -> str:
    return f"!{_link(page, section.exhibit.id, section.figure)}" if section.figure else ""


def _exhibit(page: Path, review: Review, section: ExhibitSection) -> Iterator[str]:
    exhibit, rendering = section.exhibit, section.rendering
    yield f"### {exhibit.id}"
    yield escape(f"{exhibit.number}. {exhibit.caption} {rendering.scope}".strip())
    yield escape(exhibit.credit)
    if lines := [line for line, cell in enumerate(review.cells, start=2) if cell.exhibit == exhibit.id]:
        yield _link(page, f"All {len(lines)} of its cells.", review.workspace.tables / "cells.csv", f"L{lines[0]}")
    yield _figure(page, section)
    if section.table and section.table.rows:
        yield _folded(section.table, f"The table has {len(section.table.rows)} rows.", captioned=False)
    if rendering.beside:
        yield _folded(rendering.beside, BESIDE, captioned=True)
    elif review.workspace.profile.expected == "published" and section.verdicts:
        rows = [verdict.row() for verdict in section.verdicts if verdict.cell]
        columns = ("model", "cell", "dtype", "seed", "expected", "value", "verdict")
        origin, summary = "Paper", "The paper's values beside ours."
        if exhibit.id in review.unpublished:
            origin, summary = "Recorded", "The values that the authors recorded and did not publish, beside ours."
        header = ["Model", "Cell", "Precision", "Seed", origin, "Ours", "Verdict"]
        table = Table(header, [[row[name] for name in columns] for row in rows])
        yield _folded(table, summary, captioned=True)


def _folded(table: Table, summary: str, *, captioned: bool) -> str:
    if len(table.rows) > LONGEST_OPEN:
        return f"<details><summary>{summary}</summary>\n\n{markdown_rows(table)}\n\n</details>"
    return f"{summary}\n\n{markdown_rows(table)}" if captioned else markdown_rows(table)
