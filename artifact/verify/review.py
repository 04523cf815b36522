"""Reviews a whole run, from a workspace or from a file of cells.

The exit code is 0 if every decisive cell agrees, 1 if one differs, and 3 if the run is incomplete or stale or compared
nothing. Claims are judged too, but never set the exit code.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from artifact.base.errors import UsageError, one_line, require_known
from artifact.base.schema import DTYPES
from artifact.catalog.papers import EXHIBITS
from artifact.store.cells_file import read_cells
from artifact.store.expected import REFERENCE
from artifact.store.grouping import group_by
from artifact.store.results import Results, by_default, once_measured, tasks_behind
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.study.cells import Cell
from artifact.verify.claims import ClaimResult, findings, needed_with
from artifact.verify.judged_cells import CellAddress, JudgedCells, compares_precisions
from artifact.verify.verdicts import Verdict

NO_ROW = "{} has no row for these cells. If its run had --headline or --only, give those here too."


@dataclass(frozen=True)
class Review(JudgedCells):
    """All that a report says of one run: its cells' verdicts, its claims, what is missing, and the exit code."""

    further_cells: Sequence[Cell] = ()  # Outside the selection, but read by its claims.
    undrawn: dict[str, str] = field(default_factory=dict)  # The exhibits whose code crashed, with the error.

    @classmethod
    def of(cls, results: Results, only: Collection[str] = (), strict: bool = False) -> "Review":
        """Review a workspace. Its cells are derived again from the measurements, so that a stale one cannot pass."""
        workspace = results.workspace
        selected = only or by_default(workspace, once_measured(workspace))

        def why_absent(address: CellAddress) -> NotMeasured:
            exhibit, model, dtype, _ = address
            tasks = (t for t in workspace.tasks(EXHIBITS[exhibit].reads) if (t.model, t.dtype) == (model, dtype))
            return results.first_absence(tasks) or NotMeasured("The measurements hold no such cell.")

        def cells_of(name: str) -> list[Cell]:
            with noting_faults(name, undrawn):
                return results.cells(EXHIBITS[name])
            return []

        undrawn: dict[str, str] = {}
        cells = [cell for name in EXHIBITS if name in selected for cell in cells_of(name)]
        further = [cell for name in needed_with(selected) for cell in cells_of(name)]
        dtypes = workspace.profile.dtypes
        return cls(workspace, cells, dtypes, selected, why_absent, results, strict, (), further, undrawn)

    @classmethod
    def of_file(cls, workspace: Workspace, path: Path, only: Collection[str] = (), strict: bool = False) -> "Review":
        """Review a CSV file of cells under a workspace's parameters. The file decides which precisions are judged."""
        cells = read_cells(path)
        for line, cell in cells.items():
            try:
                require_known("exhibit", cell.exhibit, EXHIBITS)
                require_known("model", cell.model, workspace.params.models)
            except UsageError as error:
                raise UsageError(f"{path}, line {line}: {error}") from None
        selected = only or by_default(workspace, {cell.exhibit for cell in cells.values()})
        chosen, needed = [cell for cell in cells.values() if cell.exhibit in selected or not only], needed_with(only)
        held = {cell.dtype for cell in cells.values() if not compares_precisions(cell.exhibit)}
        dtypes = [dtype for dtype in DTYPES if dtype in held] or workspace.profile.dtypes[:1]
        further = [cell for cell in cells.values() if cell.exhibit in needed]
        absent = NotMeasured(NO_ROW.format(path.name))
        whole = cls(workspace, chosen, dtypes, selected, lambda _: absent, strict=strict, further_cells=further)
        if len(dtypes) == 1:
            return whole
        # The file comes from a bf16 run if it has fp32 cells only where such a run would have checked a difference.
        checks = [cell for cell in chosen if cell.dtype == "fp32" and not compares_precisions(cell.exhibit)]
        others = [cell for cell in chosen if cell.dtype == "bf16" or compares_precisions(cell.exhibit)]
        in_bf16 = replace(whole, cells=others, dtypes=["bf16"], checks_in_file=checks)
        return in_bf16 if all((cell.exhibit, cell.model) in in_bf16.check_tasks for cell in checks) else whole

    @cached_property
    def unmeasured(self) -> dict[Task, NotMeasured]:
        """The measurements that the selected exhibits need and lack."""
        if self.results is None:
            return {}

        # Claims do not set the exit code, so a measurement that only they need counts only if it was attempted.
        tried = filter(self.workspace.last_failure, tasks_behind(self.workspace, needed_with(self.selected)))
        tasks = [*tasks_behind(self.workspace, self.selected), *tried]
        return {task: absence for task in tasks if (absence := self.results.absence(task))}

    @cached_property
    def claims(self) -> list[ClaimResult]:
        """The result of each claim on each model, in the deciding precision."""
        cells = [*self.cells, *self.further_cells]
        return findings(self.workspace.params, self.workspace.profile.models, cells, self.deciding_dtype)

    @cached_property
    def in_other_precision(self) -> tuple[str, list[ClaimResult]]:
        """A name for the other precision, and the claims' results in it.

        They come from this run if it has both precisions, and otherwise from the reference run.
        """
        workspace, other = self.workspace, next(dtype for dtype in DTYPES if dtype != self.deciding_dtype)
        if other in self.dtypes:
            name, cells = str(other), [*self.cells, *self.further_cells]
        elif workspace.profile.expected == "reference" and self.claims:
            name, cells = f"the {other} reference", [*read_cells(REFERENCE).values()]
        else:
            return other, []
        return name, findings(workspace.params, workspace.profile.models, cells, other)

    @property
    def by_claim(self) -> list[list[ClaimResult]]:
        """The results in `claims`, with one list for each claim."""
        return list(group_by(self.claims, lambda result: result.claim).values())

    @cached_property
    def stale(self) -> list[Task]:
        """The tasks behind the cells whose measurements were made with other code, parameters or weights."""
        stale = self.results.stale if self.results else []
        return [task for task in stale if task in self.manifests and task not in self.recorded]

    @cached_property
    def recorded(self) -> list[Task]:
        """The tasks behind the cells whose measurements we recorded. A change of code does not make those stale."""
        return [task for task in self.manifests if self.results and self.results.measurements[task].is_recorded]

    @cached_property
    def manifests(self) -> dict[Task, dict[str, Any]]:
        """The manifests of the measurements behind the cells."""
        used = {(cell.experiment, cell.model, cell.dtype) for cell in self.cells}
        measurements = self.results.measurements if self.results else {}
        return {task: stored.manifest for task, stored in measurements.items() if task in used}

    @cached_property
    def failures(self) -> list[Verdict]:
        """The verdicts that fail the run. With `--strict`, any compared cell that is not a plain match does."""
        failing = ("differs", "near-tie", "rounding", "disputed") if self.strict else ("differs",)
        return [verdict for verdict in self.verdicts if verdict.decisive and verdict.status in failing]

    @property
    def incomplete(self) -> bool:
        """Whether something that was requested did not run."""
        return (
            bool(self.workspace.refused or self.undrawn)
            or any(not absence.excused for absence in self.unmeasured.values())
            or any(verdict.decisive and verdict.status == "not-run" for verdict in self.verdicts)
        )

    @property
    def exit_code(self) -> int:
        """The exit code. An incomplete run takes precedence over a difference, and comparing nothing never passes."""
        compared = any(verdict.decisive and verdict.status != "not-run" for verdict in self.verdicts)
        return 3 if self.incomplete or self.stale or not compared else 1 if self.failures else 0

    @cached_property
    def counts(self) -> dict[tuple[str, str, str], Counter]:
        """How many verdicts have each status, by exhibit group, `headline` or `supporting`, and precision.

        The papers' groups come first, then the controls, and then our own experiments.
        """
        exhibits = sorted(EXHIBITS.values(), key=lambda exhibit: (exhibit.ours, exhibit.group != "control"))
        groups = [exhibit.group for exhibit in exhibits]
        rows = group_by(
            self.verdicts, lambda v: (v.group, "headline" if v.expected.headline else "supporting", v.dtype)
        )
        ordered = sorted(rows, key=lambda row: (groups.index(row[0]), row))
        return {row: Counter(verdict.status for verdict in rows[row]) for row in ordered}


@contextmanager
def noting_faults(exhibit: str, faults: dict[str, str]) -> Iterator[None]:
    """Record an error in one exhibit's code in `faults`, so that a long run still gets its verdicts and report."""
    try:
        yield
    except (UsageError, OSError, MemoryError):  # These are not bugs in the exhibit.
        raise
    except Exception as error:
        faults.setdefault(exhibit, f"{type(error).__name__}: {one_line(error)}")
