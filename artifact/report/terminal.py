"""What a run prints. No text is read as markup."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from artifact.report.paths import ReportFiles
    from artifact.verify.review import Review
    from artifact.verify.verdicts import Verdict

LISTED = 40  # The most cells that a summary names in one list.
LOG_WIDTH = 160


def _console(stderr: bool = False) -> Console:
    console = Console(markup=False, highlight=False, emoji=False, stderr=stderr)
    console.width = console.width if console.is_terminal else LOG_WIDTH
    return console


def say(text: str = "", stderr: bool = False) -> None:
    _console(stderr).print(text, soft_wrap=True)


def facts(lines: Sequence[tuple[str, str]]) -> None:
    width = max((len(topic) for topic, _ in lines), default=0)
    for topic, text in lines:
        say(f"  {topic:{width}}  {text}")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], unbroken: Sequence[str] = ()) -> None:
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        shown.add_column(name, overflow="fold", no_wrap=name in unbroken)
    for row in rows:
        shown.add_row(*map(str, row))
    say()
    _console().print(shown)


def stages(measured: int, reused: Sequence[str]) -> None:
    say(f"Ran {measured} measuring stages. Reused {len(reused)} measurements.")
    facts([("reused", stage) for stage in reused])


def summary(review: "Review", code: int, written: "ReportFiles | None" = None) -> None:
    from artifact.report import remarks

    _claims(review)
    if review.verdicts:
        _by_exhibit(review)
        _differences(review)
    _absences(review)
    _unmatched(review)
    say()
    if review.verdicts:
        for line in remarks.caveats(review):
            say(line)
        _counts(["Paper", "Cells", "Precision"], review.counts.items())
        say()
    else:
        exhibits = {cell.exhibit for cell in review.cells}
        say(f"{len(review.cells)} cells of {len(exhibits)} exhibits came out. There is nothing to compare them with.")
    for line in [*remarks.provenance(review), *remarks.cautions(review)]:
        say(line)
    if written:
        say(f"Cells: {written.cells}\nReport: {written.page}")
    if review.departures and (review.verdicts or review.claims):
        say("\nThese parameters differ from the shipped ones:")
        for departure in review.departures:
            say(f"  {departure}")
    say(f"Exit {code}: {remarks.meaning(review, code)}.")


def _counts(header: list[str], counts: Iterable[tuple[tuple, Counter]]) -> None:
    from artifact.verify.verdicts import WORDS

    table([*header, *WORDS], ([*key, *(counted[word] or "·" for word in WORDS)] for key, counted in counts))


def _by_exhibit(review: "Review") -> None:
    counts: dict[tuple, Counter] = {(name, dtype): Counter() for name in review.selected for dtype in ("bf16", "fp32")}
    for verdict in review.verdicts:
        counts.get((verdict.expected.exhibit, verdict.dtype), Counter())[verdict.word] += 1
    if any(verdict.cell for verdict in review.verdicts):
        _counts(["Exhibit", "Precision"], (item for item in counts.items() if item[1]))


def _differences(review: "Review") -> None:
    supporting = [verdict for verdict in review.verdicts if verdict.word == "differs" and not verdict.decisive]
    columns = ("exhibit", "model", "dtype", "seed", "cell", "expected", "value", "tolerance", "verdict", "decisive")
    _list_verdicts([*review.failures, *supporting], columns)
    rounded = [verdict for verdict in review.verdicts if verdict.word == "rounding"]
    rounded.sort(key=lambda verdict: not verdict.decisive)
    _list_verdicts(rounded, ("exhibit", "model", "seed", "cell", "expected", "note"))


def _list_verdicts(verdicts: Sequence["Verdict"], columns: Sequence[str]) -> None:
    if rows := [verdict.row() for verdict in verdicts[:LISTED]]:
        table([*map(str.capitalize, columns)], ([row[name] for name in columns] for row in rows), ["Exhibit"])
    if len(verdicts) > LISTED:
        say(f"And {len(verdicts) - LISTED} more, which verdicts.csv and `artifact verify --json` list.")


def _absences(review: "Review") -> None:
    reasons: dict[str, dict[str, None]] = {}
    exhibits: dict[str, dict[str, None]] = {}
    for task, absence in review.unmeasured.items():
        reasons.setdefault(absence.reason, {})[f"{task.model} in {task.dtype}"] = None
    for verdict in review.verdicts:
        if verdict.word == "not-run" and verdict.decisive:
            reasons.setdefault(verdict.note, {})[f"{verdict.expected.model} in {verdict.dtype}"] = None
            exhibits.setdefault(verdict.note, {})[verdict.expected.exhibit] = None
    for reason, models in reasons.items():
        say(f"\nNot run, wholly or in part: {', '.join(models)}. {reason}")
        if reason in exhibits:
            say(f"The cells are missing from: {', '.join(exhibits[reason])}.")


def _unmatched(review: "Review") -> None:
    """In `paper` these are most cells, as a paper prints few of the values that a run measures."""
    if not (cells := review.unmatched):
        return
    say(f"\nCells with no expected value, which are not judged: {len(cells)}. `artifact verify --json` lists them.")
    if len(cells) <= LISTED:
        facts(list(dict.fromkeys((cell.exhibit, f"{cell.model} {cell.name}") for cell in cells)))


def _claims(review: "Review") -> None:
    rows = []
    for findings in review.by_claim:
        if judged := [each for each in findings if {each.papers_test, each.status} != {"not-run"}]:
            columns = zip(*((each.model, each.papers_test, each.status, each.place) for each in judged), strict=True)
            claim = judged[0].claim
            rows.append([f"{claim.paper} {claim.number}", claim.text, *map("\n".join, columns)])
    if rows:
        table(
            ["Claim", "", "Model", "Paper's test", "Status", "Place"],
            rows,
            ["Model", "Paper's test", "Status", "Place"],
        )
