"""A comparison as files: compare.csv, one page, and its findings in Markdown."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from artifact.base import files
from artifact.base.near_ties import to_text
from artifact.report import remarks, terminal
from artifact.report.comparison_figures import figures
from artifact.report.html_page import templates
from artifact.study.exhibit import Table
from artifact.study.tables import as_csv, escape_markdown, markdown_rows
from artifact.verify.comparison import Comparison

COLUMNS = (
    "run",
    "model",
    "dtype",
    "exhibit",
    "cell",
    "value",
    "kind",
    "low",
    "high",
    "baseline",
    "baseline_value",
    "tolerance",
    "moved",
)
CAPTIONS = {
    "depth": "Curves by relative depth",
    "size": "Key measures against size, with their intervals",
    "step": "Key measures against training step, with their intervals",
}
MOST_COLUMNS = 8  # With more runs than this, each run is a row.


def with_cautions(comparison: Comparison) -> Comparison:
    """Add to a comparison's remarks what a reader must know about each of its models."""
    lines = dict.fromkeys(line for review in comparison.reviews for line in remarks.cautions(review))
    return replace(comparison, remarks=[*comparison.remarks, *lines])


def require_free(folder: Path) -> None:
    there = [path for path in (folder / f"compare.{end}" for end in ("csv", "html", "md")) if path.exists()]
    pictures = [path for path in (folder / f"compare-{name}.png" for name in CAPTIONS) if path.exists()]
    if len(there) < 3 and (others := there + pictures):  # A comparison writes all three.
        files.refuse_to_replace(others[0])


def write(comparison: Comparison, folder: Path, title: str) -> None:
    require_free(folder)
    comparison = with_cautions(comparison)
    drawn = figures(comparison)
    files.write(folder / "compare.csv", as_csv(Table(COLUMNS, list(_rows(comparison)))))
    for name in CAPTIONS:
        (folder / f"compare-{name}.png").unlink(missing_ok=True)
    for name, png in drawn.items():
        files.write(folder / f"compare-{name}.png", png)
    tables = {
        "claims": claims_table(comparison),
        "dependence": dependence_table(comparison),
        "runs": runs_table(comparison),
    }
    page = templates().get_template("compare.html.jinja")
    files.write(
        folder / "compare.html",
        page.render(title=title, comparison=comparison, figures=drawn, captions=CAPTIONS, **tables),
    )
    blocks = [
        f"## {escape_markdown(title)}",
        *map(markdown_rows, brief_tables(comparison)),
        *(f"![{CAPTIONS[name]}](compare-{name}.png)" for name in drawn),
        *map(escape_markdown, comparison.remarks),
    ]
    files.write(folder / "compare.md", "\n\n".join(blocks) + "\n")


def summary(comparison: Comparison, folder: Path) -> None:
    for table in brief_tables(comparison):
        terminal.table(table.header, table.rows)
    terminal.say()
    for line in with_cautions(comparison).remarks:
        terminal.say(line)
    terminal.say(f"Cells: {folder / 'compare.csv'}\nPage: {folder / 'compare.html'}")


def _rows(comparison: Comparison) -> Iterator[list[str]]:
    """Yield each claim's status, under the exhibit `claims`, and then each cell."""
    for run in comparison.runs:
        first = comparison.baseline(run)
        for claim in (claim for claim in comparison.claims if claim in run.findings):
            status, before = comparison.status(run, claim), "" if first is run else comparison.status(first, claim)
            where = [run.label, run.model, run.review.deciding_dtype, "claims", f"{claim.paper} {claim.number}"]
            compared = [first.label, before, "", _yes(status != before)] if before else [""] * 4
            yield [*where, status, "status", "", "", *compared]
    for change in comparison.changes:
        row, earlier = change.cell.row(), change.before
        compared = (
            [change.baseline.label, to_text(earlier.value), to_text(change.tolerance), _yes(change.moved)]
            if earlier
            else [""] * 4
        )
        yield [change.run.label, *(row[name] for name in COLUMNS[1:9]), *compared]


def _yes(truth: bool) -> str:
    return "yes" if truth else "no"


def claims_table(comparison: Comparison) -> Table:
    runs, claims = comparison.runs, comparison.claims
    if len(runs) > MOST_COLUMNS:
        rows = [[run.label, *(comparison.status(run, claim) for claim in claims)] for run in runs]
        return Table(["Run", *(f"{claim.paper} {claim.number}" for claim in claims)], rows)
    rows = [[f"{c.paper} {c.number}. {c.text}", *(comparison.status(run, c) for run in runs)] for c in claims]
    return Table(["Claim", *(run.label for run in runs)], rows)


def dependence_table(comparison: Comparison) -> Table:
    """Return each verdict that a checkpoint gave under several settings, with the settings that change it."""
    rows = []
    for claim in comparison.claims:
        for first, *others in comparison.repeats(claim):
            usual = comparison.status(first, claim)
            changed = "; ".join(
                f"{status} with “{run.label}”" for run in others if (status := comparison.status(run, claim)) != usual
            )
            named = f"{claim.paper} {claim.number}. {claim.text}"
            rows.append([named, first.spec.name, usual, changed or "no other setting changes it"])
    return Table(["Claim", "Model", "In the first run", "In the others"], rows)


def brief_tables(comparison: Comparison) -> list[Table]:
    """Return what the terminal and Markdown show. For one checkpoint, the dependence says all about the claims."""
    dependence = dependence_table(comparison)
    said = dependence.rows and len({run.checkpoint for run in comparison.runs}) == 1
    claims = [] if said or not comparison.claims else [claims_table(comparison)]
    return [table for table in (*claims, dependence, runs_table(comparison)) if table.rows]


def runs_table(comparison: Comparison) -> Table:
    compared = Counter(change.run for change in comparison.changes if change.before)
    changed = Counter(change.run for change in comparison.changes if change.changed)
    moved = Counter(change.run for change in comparison.changes if change.moved)
    rows = [
        [
            run.label,
            run.review.deciding_dtype,
            ", ".join(map(str, run.review.workspace.profile.seeds)),
            comparison.baseline(run).label if compared[run] else "",
            *(str(counts[run]) if compared[run] else "" for counts in (compared, changed, moved)),
        ]
        for run in comparison.runs
    ]
    return Table(["Run", "Precision", "Seeds", "Compared with", "Cells", "Changed", "Beyond tolerance"], rows)
