"""The Markdown pages of any run, for readers who only browse its files: a front page, and a page for each paper.

They state only what the run's own data give. The write-up of our recorded runs, which draws conclusions, is in
`writeup.py`.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from artifact.report import claim_summaries, examples, remarks, wording
from artifact.report.outcome import Outcome
from artifact.report.paths import SIGNATURE, linked_cells, paper_page, results_page
from artifact.report.rendering import BESIDE
from artifact.report.sections import ExhibitSection
from artifact.study.exhibit import Exhibit, Table
from artifact.study.tables import escape_markdown as escape
from artifact.study.tables import markdown_rows
from artifact.verify.calibration import record_of
from artifact.verify.claims import ClaimResult
from artifact.verify.review import Review

LONGEST_OPEN = 12  # A table with more rows than this is collapsed.


def pages(review: Review, sections: Sequence[ExhibitSection]) -> dict[Path, str]:
    """Return each page's text by its path."""
    blocks = {results_page(review.workspace): _front(review, sections)}
    blocks |= {paper_page(review.workspace, paper): _paper(review, paper, sections) for paper in _papers(sections)}
    return {path: "\n\n".join(filter(None, paragraphs)) + "\n" for path, paragraphs in blocks.items()}


def link(page: Path, text: object, to: Path, anchor: str = "") -> str:
    """Return a link that leads from `page` to another file, or to an anchor in the page itself."""
    return f"[{text}]({quote(os.path.relpath(to, page.parent)) if to != page else ''}{anchor and f'#{anchor}'})"


def to_exhibit(page: Path, review: Review, exhibit: Exhibit) -> str:
    """Return a link to an exhibit on its paper's page."""
    return link(page, exhibit.id, paper_page(review.workspace, exhibit.paper), exhibit.id)


def _papers(sections: Sequence[ExhibitSection]) -> list[str]:
    return list(dict.fromkeys(section.exhibit.paper for section in sections))


def _what_ran(review: Review) -> str:
    workspace = review.workspace
    names = ", ".join(workspace.params.models[key].name for key in workspace.profile.models.of())
    return f"**{escape(workspace.profile.label)}.** The models are {escape(names)}, in {' and '.join(review.dtypes)}."


def _verbatim(text: str) -> str:
    """Return an indented code block, which no text inside it can end."""
    return "\n".join(f"    {line}" for line in text.splitlines())


def _front(review: Review, sections: Sequence[ExhibitSection]) -> Iterator[str]:
    page = results_page(review.workspace)
    links = {section.exhibit.id: to_exhibit(page, review, section.exhibit) for section in sections}
    yield from ("# Results", _what_ran(review), SIGNATURE, *_outcome(review, links))
    if shown := list(examples.of_each_paper(review.results, sections)):
        yield "## The task"
    for example in shown:
        yield f"This is a prompt from {links[example.exhibit]}, exactly as {escape(example.model)} saw it:"
        yield from (_verbatim(example.prompt), "The model replied:", _verbatim(example.reply))
    if main := [section for section in sections if section.is_main_result]:
        yield "## Main results"
    for section in main:
        yield f"{links[section.exhibit.id]}: {escape(section.exhibit.caption)}"
        yield from (*map(escape, section.findings), _figure(page, section))
    yield from _claims_by_outcome(page, review, _papers(sections))
    yield "## Every exhibit"
    yield "An exhibit is one table or figure. Each paper's page shows all of its exhibits."
    for paper in _papers(sections):
        of_paper = (links[section.exhibit.id] for section in sections if section.exhibit.paper == paper)
        yield f"**{link(page, paper, paper_page(review.workspace, paper))}**: {', '.join(of_paper)}"


def _outcome(review: Review, links: dict[str, str]) -> Iterator[str]:
    outcome = Outcome(review)
    yield from ("## Outcome", f"**{escape(outcome.headline)}** {escape(outcome.tally)}".rstrip())
    if (table := outcome.table).rows:
        yield markdown_rows(table)
        counts = outcome.by_exhibit or dict.fromkeys((row[0] for row in table.rows), "")
        listed = (links[name] + (f" ({count})" if count else "") for name, count in counts.items())
        yield f"{'The table shows only the first few. ' if outcome.by_exhibit else ''}See {', '.join(listed)}."
    yield from map(escape, [*outcome.absences, *remarks.cautions(review)])
    yield from map(escape, [*remarks.devices(review), *remarks.staleness(review)])


def _claims_by_outcome(page: Path, review: Review, papers: Iterable[str]) -> Iterator[str]:
    outcomes = {paper: groups for paper in papers if (groups := claim_summaries.by_outcome(review, paper))}
    if outcomes:
        yield from ("## The papers' claims", f"{claim_summaries.TWO_TESTS} These lists follow our test.")
    for paper, by_heading in outcomes.items():
        details = paper_page(review.workspace, paper)
        yield from (f"### The {paper} paper", f"Its page has {link(page, 'the full table', details, 'claims')}.")
        for heading, listed in by_heading.items():
            lines = []
            for claim, by_model in listed:
                number = link(page, claim.number, details, claim_summaries.anchor(claim))
                lines.append(f"- Claim {number}: *{escape(claim.text)}*")
                lines += [f"  - {escape(model)}: {escape(remark)}" for model, remark in by_model.items()]
            yield from (f"**{heading}**", "\n".join(lines))


def _paper(review: Review, paper: str, sections: Sequence[ExhibitSection]) -> Iterator[str]:
    page = paper_page(review.workspace, paper)
    links = {section.exhibit.id: to_exhibit(page, review, section.exhibit) for section in sections}
    yield from (f"# Results: {paper}", _what_ran(review), SIGNATURE, *map(escape, remarks.staleness(review)))
    yield f"{link(page, 'The front page', results_page(review.workspace))} summarises the run."
    if claims := [results for results in review.by_claim if results[0].claim.paper == paper]:
        table = claim_summaries.claims_table(review, paper)
        yield from ("## Claims", escape(claim_summaries.table_note(table)))
        yield markdown_rows(Table(["Status", "Meaning"], [*claim_summaries.STATUS_KEY.items()]))
        yield from (markdown_rows(table), "## Evidence for each claim", escape(wording.terms(paper)))
    for results in claims:
        claim = results[0].claim
        yield from (f"### {claim.paper} claim {claim.number}", f"**{escape(claim.text)}**")
        yield from ("\n".join(_evidence(review, results, links)), record_of(claim))
    of_paper = [section for section in sections if section.exhibit.paper == paper]
    yield from ("## Exhibits", ", ".join(links[section.exhibit.id] for section in of_paper))
    for section in of_paper:
        yield from _exhibit(page, review, section)


def _evidence(review: Review, results: Iterable[ClaimResult], links: dict[str, str]) -> Iterator[str]:
    for result in results:
        read = ", ".join(dict.fromkeys(links.get(cell.exhibit, cell.exhibit) for cell in result.cells))
        yield f"- {escape(claim_summaries.model_name(review, result.model))}{read and f', from {read}'}"
        yield f"  - The paper's test: **{result.papers_test}**. {escape(wording.evidence(result.papers))}"
        verdict = escape(wording.verdict(result))
        yield f"  - After our controls: **{verdict}**. {escape(wording.evidence(result.ours))}"


def _figure(page: Path, section: ExhibitSection) -> str:
    return f"!{link(page, section.exhibit.id, section.figure)}" if section.figure else ""


def _exhibit(page: Path, review: Review, section: ExhibitSection) -> Iterator[str]:
    exhibit, rendering = section.exhibit, section.rendering
    yield f"### {exhibit.id}"
    yield escape(f"{exhibit.number}. {exhibit.caption} {rendering.scope}".strip())
    yield from map(escape, [exhibit.credit, *section.findings])
    if lines := [line for line, cell in enumerate(review.cells, start=2) if cell.exhibit == exhibit.id]:
        yield link(page, f"All {len(lines)} of its cells.", linked_cells(review.workspace), f"L{lines[0]}")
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
