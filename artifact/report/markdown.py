"""RESULTS.md: a run for someone who only browses the repository."""

from collections.abc import Iterator, Sequence

from artifact.base.paths import CLONE, DATA
from artifact.report.claims_table import LEGEND, claims_table
from artifact.report.places import COMPARISONS, SIGNATURE
from artifact.report.rendering import BESIDE
from artifact.report.sections import Section
from artifact.study.exhibit import Table
from artifact.study.tables import escape_markdown as escape
from artifact.study.tables import markdown_rows
from artifact.verify.calibration import record_of
from artifact.verify.review import Review

LONGEST_OPEN = 12  # Rows. A longer table is folded.


def results_markdown(review: Review, sections: Sequence[Section]) -> str:
    workspace = review.workspace
    names = ", ".join(workspace.params.models[key].name for key in workspace.profile.models.of())
    opening = [
        "# Results",
        f"**{escape(workspace.profile.label)}.** The models are {escape(names)}, in {' and '.join(review.dtypes)}.",
        SIGNATURE,
        *map(escape, [*review.staleness(), *review.cautions()]),
    ]
    exhibits = (block for section in sections for block in _exhibit(review, section))
    return "\n\n".join([*opening, *_claims(review), *_comparisons(review), "## Exhibits", *exhibits]) + "\n"


def _comparisons(review: Review) -> Iterator[str]:
    """Yield the comparisons that a clone keeps beside its recorded run."""
    recorded = review.workspace.out == CLONE and review.workspace.name == "small"
    for path in sorted(COMPARISONS.glob("*/compare.md")) if recorded else ():
        yield (
            path.read_text("utf-8")
            .strip()
            .replace("](compare", f"]({path.parent.relative_to(DATA).as_posix()}/compare")
        )


def _claims(review: Review) -> Iterator[str]:
    if review.claims:
        yield from (
            "## Claims",
            escape(LEGEND),
            markdown_rows(claims_table(review.by_claim)),
            "## Evidence for the claims",
        )
    for findings in review.by_claim:
        claim, lines = findings[0].claim, []
        for finding in findings:
            links = ", ".join(f"[{name}](#{name})" for name in dict.fromkeys(cell.exhibit for cell in finding.cells))
            lines += [
                f"- {escape(finding.model)} {links}".rstrip(),
                f"  - The paper's test: **{finding.papers_test}**. {escape(finding.papers.evidence)}",
                f"  - After our controls: **{finding.status}**. {escape(finding.ours.evidence)}",
            ]
        yield f"**{claim.paper} {claim.number}. {escape(claim.text)}** {record_of(claim)}"
        yield "\n".join(lines)


def _exhibit(review: Review, section: Section) -> Iterator[str]:
    exhibit, rendering = section.exhibit, section.rendering
    yield f"### {exhibit.id}"
    yield escape(f"{exhibit.number}. {exhibit.caption} {rendering.scope}".strip())
    if section.figure:
        yield f"![{exhibit.id}]({section.figure.relative_to(review.workspace.out).as_posix()})"
    if section.table and section.table.rows:
        yield _folded(section.table, f"The table has {len(section.table.rows)} rows.", captioned=False)
    if rendering.beside:
        yield _folded(rendering.beside, BESIDE, captioned=True)
    elif review.workspace.profile.expected == "published" and section.verdicts:
        rows = [verdict.row() for verdict in section.verdicts if verdict.cell]
        columns = ("model", "cell", "dtype", "seed", "expected", "value", "verdict")
        table = Table(
            ["Model", "Cell", "Precision", "Seed", "Paper", "Ours", "Verdict"],
            [[row[name] for name in columns] for row in rows],
        )
        yield _folded(table, "The paper's values beside ours.", captioned=True)


def _folded(table: Table, summary: str, *, captioned: bool) -> str:
    if len(table.rows) > LONGEST_OPEN:
        return f"<details><summary>{summary}</summary>\n\n{markdown_rows(table)}\n\n</details>"
    return f"{summary}\n\n{markdown_rows(table)}" if captioned else markdown_rows(table)
