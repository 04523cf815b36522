"""The outputs of `artifact compare` and `artifact sweep`: compare.csv, an HTML page and a Markdown summary."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from artifact.base import files
from artifact.base.csv_io import rows_text
from artifact.base.near_ties import to_text
from artifact.report import remarks, terminal, wording
from artifact.report.comparison_figures import figures
from artifact.report.html_page import TEMPLATES
from artifact.study.claims import Claim
from artifact.study.exhibit import Table
from artifact.study.tables import escape_markdown, markdown_rows
from artifact.verify.comparison import ComparedRun, Comparison

CELL_COLUMNS = ("model", "dtype", "exhibit", "cell", "value", "kind", "low", "high")
BASELINE_COLUMNS = ("baseline", "baseline_value", "tolerance", "moved")
CAPTIONS = {
    "depth": "Curves by relative depth",
    "size": "Key measures against size, with their intervals",
    "step": "Key measures against training step, with their intervals",
}
MOST_COLUMNS = 8  # With more runs than this, each run is a row.


def _remarks(comparison: Comparison) -> list[str]:
    """Return a comparison's remarks, followed by the cautions about its models."""
    cautions = dict.fromkeys(line for review in comparison.reviews for line in remarks.cautions(review))
    return [*comparison.remarks, *cautions]


def require_free(folder: Path) -> None:
    """Refuse a folder in which a comparison would replace files that no earlier comparison wrote."""
    there = [path for path in (folder / f"compare.{end}" for end in ("csv", "html", "md")) if path.exists()]
    pictures = [path for path in (folder / f"compare-{name}.png" for name in CAPTIONS) if path.exists()]
    if len(there) < 3 and (others := there + pictures):  # A comparison writes all three.
        files.refuse_to_replace(others[0])


def write(comparison: Comparison, folder: Path, title: str) -> None:
    """Write a comparison's table, figures and pages into a folder."""
    require_free(folder)
    drawn, notes = figures(comparison), _remarks(comparison)
    files.write(folder / "compare.csv", rows_text(("run", *CELL_COLUMNS, *BASELINE_COLUMNS), _rows(comparison)))
    for name in CAPTIONS.keys() - drawn.keys():
        (folder / f"compare-{name}.png").unlink(missing_ok=True)
    for name, png in drawn.items():
        files.write(folder / f"compare-{name}.png", png)
    tables = claims_table(comparison), dependence_table(comparison), runs_table(comparison)
    page = TEMPLATES.get_template("compare.html.jinja")
    html = page.render(title=title, comparison=comparison, notes=notes, tables=tables, figures=drawn, captions=CAPTIONS)
    files.write(folder / "compare.html", html)
    blocks = [
        f"## {escape_markdown(title)}",
        *map(markdown_rows, brief_tables(comparison)),
        *(f"![{CAPTIONS[name]}](compare-{name}.png)" for name in drawn),
        *map(escape_markdown, notes),
    ]
    files.write(folder / "compare.md", "\n\n".join(blocks) + "\n")


def summary(comparison: Comparison, folder: Path) -> None:
    """Print a comparison's main tables, and where its files are."""
    for table in brief_tables(comparison):
        terminal.table(table.header, table.rows)
    terminal.say("\n".join(["", *_remarks(comparison)]))
    terminal.say(f"Cells: {folder / 'compare.csv'}\nPage: {folder / 'compare.html'}")


def _rows(comparison: Comparison) -> Iterator[dict[str, str]]:
    """Yield the rows of compare.csv: each claim's status, under the exhibit `claims`, and then each cell."""
    for run, claim in product(comparison.runs, comparison.claims):
        if status := comparison.status(run, claim):
            row = {"run": run.label, "model": run.model, "dtype": run.review.deciding_dtype, "exhibit": "claims"}
            row |= {"cell": f"{claim.paper} {claim.number}", "value": status, "kind": "status"}
            if (first := comparison.baseline(run)) is not run and (before := comparison.status(first, claim)):
                row |= {"baseline": first.label, "baseline_value": before, "moved": "no" if status == before else "yes"}
            yield row
    for change in comparison.changes:
        row = change.cell.row() | {"run": change.run.label}
        if change.before:
            row |= {"baseline": change.baseline.label, "baseline_value": to_text(change.before.value)}
            row |= {"tolerance": to_text(change.tolerance), "moved": "yes" if change.moved else "no"}
        yield row


def _verdict(run: ComparedRun, claim: Claim) -> str:
    """Return a claim's status as the pages show it, or an empty string if it is not about that run's model."""
    return wording.verdict(run.findings[claim]) if claim in run.findings else ""


def claims_table(comparison: Comparison) -> Table:
    """Return the status of each claim in each run."""
    runs, claims = comparison.runs, comparison.claims
    if len(runs) > MOST_COLUMNS:
        rows = [[run.label, *(_verdict(run, claim) for claim in claims)] for run in runs]
        return Table(["Run", *(f"{claim.paper} {claim.number}" for claim in claims)], rows)
    rows = [[f"{c.paper} {c.number}. {c.text}", *(_verdict(run, c) for run in runs)] for c in claims]
    return Table(["Claim", *(run.label for run in runs)], rows)


def dependence_table(comparison: Comparison) -> Table:
    """Return each claim that one checkpoint was tested on under several settings, and which settings change it."""
    rows = []
    for claim in comparison.claims:
        for first, *others in comparison.repeats(claim):
            usual = _verdict(first, claim)
            differing = (run for run in others if _verdict(run, claim) != usual)
            changed = "; ".join(f"{_verdict(run, claim)} with “{run.label}”" for run in differing)
            named = f"{claim.paper} {claim.number}. {claim.text}"
            rows.append([named, first.spec.name, usual, changed or "no other setting changes it"])
    return Table(["Claim", "Model", "In the first run", "In the others"], rows)


def brief_tables(comparison: Comparison) -> list[Table]:
    """Return the tables for the terminal and Markdown.

    If all runs are of one checkpoint, the table of claims is left out, because the table of dependence says the same.
    """
    dependence = dependence_table(comparison)
    said = dependence.rows and len({run.checkpoint for run in comparison.runs}) == 1
    claims = [] if said or not comparison.claims else [claims_table(comparison)]
    return [table for table in (*claims, dependence, runs_table(comparison)) if table.rows]


def runs_table(comparison: Comparison) -> Table:
    """Return each run's baseline, and how many of its cells were compared, changed, and moved beyond tolerance."""
    compared = Counter(change.run for change in comparison.changes if change.before)
    changed = Counter(change.run for change in comparison.changes if change.changed)
    moved = Counter(change.run for change in comparison.changes if change.moved)
    rows = []
    for run in comparison.runs:
        seeds = ", ".join(map(str, run.review.workspace.profile.seeds))
        versus = [comparison.baseline(run).label, *(str(counts[run]) for counts in (compared, changed, moved))]
        rows.append([run.label, run.review.deciding_dtype, seeds, *(versus if compared[run] else [""] * len(versus))])
    return Table(["Run", "Precision", "Seeds", "Compared with", "Cells", "Changed", "Beyond tolerance"], rows)
