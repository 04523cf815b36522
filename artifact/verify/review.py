"""A whole run against its expected values: verdicts, claims and the exit code."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from artifact.errors import UsageError, require_known
from artifact.exhibits.cells import Cell
from artifact.exhibits.registry import EXHIBITS
from artifact.exhibits.results import Results, presentable, slots
from artifact.pipeline.groups import GROUPS
from artifact.pipeline.workspace import Absence, Task, Workspace
from artifact.schema import DTYPES
from artifact.verify import expected as expectations
from artifact.verify.claims import Finding, findings
from artifact.verify.expected import Expected
from artifact.verify.records import read_cells
from artifact.verify.verdicts import Verdict, judge, tolerance

OUTSIDE = Absence("It is outside the selection.", excused=True)
MEANINGS = {
    0: "all that was asked for ran and agrees",
    1: "a value differs",
    3: "incomplete: something that was asked for did not run",
}


@dataclass(frozen=True)
class Review:
    workspace: Workspace
    cells: Sequence[Cell]
    dtypes: Sequence[str]
    selected: Collection[str]  # Exhibits.
    why_absent: Callable[[Expected, str], Absence]
    results: Results | None = None  # None where the cells come from a file.
    strict: bool = False

    @classmethod
    def of(cls, results: Results, only: Collection[str] = (), strict: bool = False) -> "Review":
        """From the current measurements, so that a stale one cannot pass."""
        workspace, selected = results.workspace, only or presentable(results.workspace)

        def why_absent(expected: Expected, dtype: str) -> Absence:
            tasks = workspace.tasks(EXHIBITS[expected.exhibit].reads) if expected.exhibit in selected else []
            if not (own := [task for task in tasks if (task.model, task.dtype) == (expected.model, dtype)]):
                return OUTSIDE
            return next(filter(None, map(results.absence, own)), Absence("The measurements hold no such cell."))

        cells = [cell for name in EXHIBITS if name in selected for cell in results.cells(EXHIBITS[name])]
        return cls(workspace, cells, workspace.profile.dtypes, selected, why_absent, results, strict)

    @classmethod
    def of_file(cls, workspace: Workspace, path: Path, only: Collection[str] = (), strict: bool = False) -> "Review":
        cells = read_cells(path)
        for line, cell in cells.items():
            try:
                require_known("exhibit", cell.exhibit, EXHIBITS)
                require_known("model", cell.model, workspace.params.models)
            except UsageError as error:
                raise UsageError(f"{path}, line {line}: {error}") from None
        held = {cell.dtype for cell in cells.values() if not _in_both_precisions(cell.exhibit)}
        dtypes = [dtype for dtype in DTYPES if dtype in held] or DTYPES[:1]
        selected, absent = only or EXHIBITS, Absence(f"{path.name} has no row for these cells.")
        chosen = [cell for cell in cells.values() if cell.exhibit in selected]
        return cls(
            workspace,
            chosen,
            dtypes,
            selected,
            lambda row, _: absent if row.exhibit in selected else OUTSIDE,
            None,
            strict,
        )

    @cached_property
    def verdicts(self) -> list[Verdict]:
        measured: dict[tuple, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            measured[cell.exhibit, cell.model, cell.dtype, cell.name].append(cell)
        return [
            verdict
            for expected in self._expected()
            for dtype in (DTYPES if _in_both_precisions(expected.exhibit) else self.dtypes)
            if expected.dtype in (None, dtype)
            for verdict in self._judge(
                expected, dtype, measured[expected.exhibit, expected.model, dtype, expected.cell]
            )
        ]

    def _expected(self) -> list[Expected]:
        """Under other seeds than the reference's, a greedy result should be what its first seed gave."""
        rows, seeds = expectations.of(self.workspace.profile), self.workspace.profile.seeds
        if not self.other_seeds:
            return rows
        first = {(row.exhibit, row.model, row.dtype, row.cell): row for row in reversed(rows)}
        return [replace(row, seed=row.seed and seeds[0]) for row in reversed(first.values())]

    @cached_property
    def other_seeds(self) -> bool:
        recorded = {row.seed for row in expectations.of(self.workspace.profile)} - {None}
        return bool(recorded) and recorded != set(self.workspace.profile.seeds)

    def _judge(self, expected: Expected, dtype: str, cells: list[Cell]) -> Iterator[Verdict]:
        tolerances = self.workspace.params.tolerances
        within = tolerance(expected, tolerances)
        decisive = self.strict or (expected.headline and dtype == min(self.dtypes, key=DTYPES.index))
        cells = [cell for cell in cells if expected.seed in (None, cell.seed)]
        for cell in cells:
            yield Verdict(expected, dtype, cell, within, *judge(cell, expected, tolerances), decisive)
        if not cells:
            absence = self.why_absent(expected, dtype)
            yield Verdict(expected, dtype, None, within, "not-run", absence.reason, decisive and not absence.excused)

    @cached_property
    def unmeasured(self) -> dict[Task, Absence]:
        """The measurements that the selected exhibits need and lack."""
        if self.results is None:
            return {}
        needed = (slots(self.workspace, EXHIBITS[name]).values() for name in self.selected)
        tasks = dict.fromkeys(task for by_slot in needed for tasks in by_slot for task in tasks)
        return {task: absence for task in tasks if (absence := self.results.absence(task))}

    @cached_property
    def claims(self) -> list[Finding]:
        return findings(self.workspace, self.cells, min(self.dtypes, key=DTYPES.index))

    @cached_property
    def failures(self) -> list[Verdict]:
        failing = ("differs", "near-tie", "disputed") if self.strict else ("differs",)
        return [verdict for verdict in self.verdicts if verdict.decisive and verdict.word in failing]

    @property
    def incomplete(self) -> bool:
        unexcused = any(not absence.excused for absence in self.unmeasured.values())
        return unexcused or any(verdict.decisive and verdict.word == "not-run" for verdict in self.verdicts)

    @property
    def compared(self) -> int:
        return sum(verdict.word != "not-run" for verdict in self.verdicts)

    @property
    def exit_code(self) -> int:
        """Comparing nothing is never a pass."""
        return 3 if self.incomplete or not self.compared else 1 if self.failures else 0

    @cached_property
    def counts(self) -> dict[tuple[str, str, str], Counter]:
        """Verdicts by paper, standing and precision."""
        counts: dict[tuple[str, str, str], Counter] = defaultdict(Counter)
        for verdict in self.verdicts:
            standing = "headline" if verdict.expected.headline else "supporting"
            counts[verdict.paper, standing, verdict.dtype][verdict.word] += 1
        papers = list(dict.fromkeys(exhibit.paper for exhibit in EXHIBITS.values()))
        return dict(sorted(counts.items(), key=lambda item: (papers.index(item[0][0]), item[0])))

    def caveats(self) -> list[str]:
        """What every summary says beside its counts."""
        matches = [v for v in self.verdicts if v.word == "match" and v.paper == "countscope"]
        lines = [
            "The countscope protocol is partly reconstructed, so a difference there may be ours.",
            f"A result of zero would have earned {sum(v.zero_would_match for v in matches)} of countscope's "
            f"{len(matches)} matches.",
        ]
        if self.workspace.profile.expected == "reference":
            lines.insert(0, "These are small models, compared with our own earlier run and not with the papers.")
        if self.other_seeds:
            lines.append("The reference drew its samples from other seeds, so means may differ by chance.")
        return lines


def _in_both_precisions(exhibit: str) -> bool:
    return any(GROUPS[group].both_dtypes for group in EXHIBITS[exhibit].reads)
