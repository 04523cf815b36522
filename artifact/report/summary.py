"""The summary that `reproduce`, `verify` and `report` print at the end of a run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from artifact.base.schema import DTYPES
from artifact.report import remarks, wording
from artifact.report.paths import ReportFiles
from artifact.report.terminal import facts, say, table
from artifact.store.grouping import group_by
from artifact.verify.changed_params import noteworthy_departures
from artifact.verify.review import Review
from artifact.verify.verdicts import VERDICT_STATUSES, Verdict

MOST_LISTED = 40  # The most cells that a summary names in one list.


def print_summary(review: Review, code: int, written: ReportFiles | None = None, command: str | None = None) -> None:
    """Print the claims, the verdicts, what is missing, and the meaning of the exit code.

    Changed parameters are listed only if `command` did not ask for them, or if they can weaken a check. It defaults to
    the command that last ran in the workspace.
    """
    workspace = review.workspace
    _claims(review)
    _by_exhibit(review)
    _differences(review)
    _absences(review)
    _unmatched(review)
    say()
    if review.verdicts:
        say("\n".join(remarks.caveats(review)))
        _counts(["Paper", "Cells", "Precision"], review.counts)
        say()
    else:
        exhibits = {cell.exhibit for cell in review.cells}
        say(f"The run produced {len(review.cells)} cells in {len(exhibits)} exhibits. They have no expected values.")
    for line in [*remarks.provenance(review), *remarks.cautions(review)]:
        say(line)
    if written:
        say(f"Cells: {written.cells}\nReport: {written.page}")
    changes = noteworthy_departures(workspace.params, workspace.name, command or workspace.command)
    if changes and (review.verdicts or review.claims):
        say("\n  ".join(["\nThese parameters differ from the shipped ones:", *map(str, changes)]))
    say(f"Exit {code}: {remarks.meaning(review, code)}.")


def _counts(header: list[str], counts: Mapping[Any, Counter]) -> None:
    rows = ([*key, *(counted[status] or "·" for status in VERDICT_STATUSES)] for key, counted in counts.items())
    table([*header, *VERDICT_STATUSES], rows)


def _by_exhibit(review: Review) -> None:
    groups = group_by(review.verdicts, lambda verdict: (verdict.expected.exhibit, verdict.dtype))
    rows = [row for row in product(review.selected, DTYPES) if row in groups]
    if any(verdict.cell for verdict in review.verdicts):
        _counts(["Exhibit", "Precision"], {row: Counter(verdict.status for verdict in groups[row]) for row in rows})


def _differences(review: Review) -> None:
    supporting = [verdict for verdict in review.verdicts if verdict.status == "differs" and not verdict.decisive]
    columns = ("exhibit", "model", "dtype", "seed", "cell", "expected", "value", "tolerance", "verdict", "decisive")
    _list_verdicts([*review.failures, *supporting], columns)
    rounded = [verdict for verdict in review.verdicts if verdict.status == "rounding"]
    rounded.sort(key=lambda verdict: not verdict.decisive)
    _list_verdicts(rounded, ("exhibit", "model", "seed", "cell", "expected", "note"))


def _list_verdicts(verdicts: Sequence[Verdict], columns: Sequence[str]) -> None:
    if rows := [verdict.row() for verdict in verdicts[:MOST_LISTED]]:
        table([*map(str.capitalize, columns)], ([row[name] for name in columns] for row in rows), ["Exhibit"])
    if len(verdicts) > MOST_LISTED:
        say(f"There are {len(verdicts) - MOST_LISTED} more. verdicts.csv and `artifact verify --json` list them all.")


def _absences(review: Review) -> None:
    tasks = group_by(review.unmeasured, lambda task: review.unmeasured[task].reason)
    verdicts = group_by((v for v in review.verdicts if v.status == "not-run" and v.decisive), lambda v: v.note)
    for reason in tasks | verdicts:
        models = [f"{task.model} in {task.dtype}" for task in tasks.get(reason, [])]
        models += [f"{verdict.expected.model} in {verdict.dtype}" for verdict in verdicts.get(reason, [])]
        say(f"\nNot run, wholly or in part: {', '.join(dict.fromkeys(models))}. {reason}")
        if exhibits := dict.fromkeys(verdict.expected.exhibit for verdict in verdicts.get(reason, [])):
            say(f"The cells are missing from: {', '.join(exhibits)}.")


def _unmatched(review: Review) -> None:
    """In the profile `paper` most cells are unmatched, because a paper prints few of the values that a run measures."""
    if cells := review.unmatched:
        say(f"\nCells with no expected value, which are not judged: {len(cells)}. `artifact verify --json` lists them.")
    if len(cells) <= MOST_LISTED:
        facts(list(dict.fromkeys((cell.exhibit, f"{cell.model} {cell.name}") for cell in cells)))


def _claims(review: Review) -> None:
    header, rows = ["Model", "Paper's test", "Status", "Place"], []
    restated = []
    judged = (result for result in review.claims if {result.papers_test, result.status} != {"not-run"})
    for claim, results in group_by(judged, lambda result: result.claim).items():
        name, lines = f"{claim.paper} {claim.number}", []
        for result in results:
            status, remark = wording.split_verdict(wording.verdict(result))
            lines.append((result.model, result.papers_test, "not as stated" if remark else status, result.place))
            restated += [f"On {result.model}, {name} {status}{remark}."] if remark else []
        rows.append([name, claim.text, *map("\n".join, zip(*lines, strict=True))])
    if rows:
        table(["Claim", "", *header], rows, unbroken=header)
    for line in restated:
        say(line)
