"""A whole run against its expected values: verdicts, claims and the exit code."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from artifact.base.errors import UsageError, one_line, require_known
from artifact.base.near_ties import Value
from artifact.base.schema import DTYPES
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS, PAPERS
from artifact.store import expected as expectations
from artifact.store.cells_file import read_cells
from artifact.store.expected import Expected
from artifact.store.results import Results, by_default, is_whole, once_measured, tasks_behind
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.study.cells import Cell
from artifact.verify.changed_params import ChangedParam, departures
from artifact.verify.claims import ClaimResult, findings, needed_with
from artifact.verify.rounding import Fp32Evidence
from artifact.verify.verdicts import Verdict, can_tie, judge, tolerance

NO_ROW = "{} has no row for these cells. If its run had --headline or --only, give those here too."
Key = tuple[str, str, str, str]  # A cell's exhibit, model, precision and name.


@dataclass(frozen=True)
class Review:
    workspace: Workspace
    cells: Sequence[Cell]
    dtypes: Sequence[str]
    selected: Collection[str]  # Exhibits.
    why_absent: Callable[[Key], NotMeasured]
    results: Results | None = None  # None where the cells come from a file.
    strict: bool = False
    further_cells: Sequence[Cell] = ()  # Outside the selection, but read by its claims.
    checks_in_file: Sequence[Cell] = ()  # See `checks`.
    undrawn: dict[str, str] = field(default_factory=dict)  # The exhibits that a fault kept from coming out, with it.

    @classmethod
    def of(cls, results: Results, only: Collection[str] = (), strict: bool = False) -> "Review":
        """From the current measurements, so that a stale one cannot pass."""
        workspace, selected = results.workspace, only or by_default(results.workspace, once_measured(results.workspace))

        def why_absent(key: Key) -> NotMeasured:
            own = (task for task in workspace.tasks(EXHIBITS[key[0]].reads) if (task.model, task.dtype) == key[1:3])
            return next(filter(None, map(results.absence, own)), NotMeasured("The measurements hold no such cell."))

        def cells_of(name: str) -> list[Cell]:
            with noting_faults(name, undrawn):
                return results.cells(EXHIBITS[name])
            return []

        undrawn: dict[str, str] = {}
        cells = [cell for name in EXHIBITS if name in selected for cell in cells_of(name)]
        further = [cell for name in needed_with(selected) for cell in cells_of(name)]
        dtypes = workspace.profile.dtypes
        return cls(workspace, cells, dtypes, selected, why_absent, results, strict, further, undrawn=undrawn)

    @classmethod
    def of_file(cls, workspace: Workspace, path: Path, only: Collection[str] = (), strict: bool = False) -> "Review":
        cells = read_cells(path)
        for line, cell in cells.items():
            try:
                require_known("exhibit", cell.exhibit, EXHIBITS)
                require_known("model", cell.model, workspace.params.models)
            except UsageError as error:
                raise UsageError(f"{path}, line {line}: {error}") from None
        shown, absent = {cell.exhibit for cell in cells.values()}, NotMeasured(NO_ROW.format(path.name))
        selected = only or by_default(workspace, shown)
        chosen, needed = [cell for cell in cells.values() if cell.exhibit in selected or not only], needed_with(only)
        held = {cell.dtype for cell in cells.values() if not _in_both_precisions(cell.exhibit)}
        dtypes = [dtype for dtype in DTYPES if dtype in held] or workspace.profile.dtypes[:1]
        further = [cell for cell in cells.values() if cell.exhibit in needed]
        whole = cls(workspace, chosen, dtypes, selected, lambda _: absent, None, strict, further)
        if len(dtypes) == 1:
            return whole
        # The file is of a bf16 run if it has fp32 only where such a run would have checked a difference.
        checks = [cell for cell in chosen if cell.dtype == "fp32" and not _in_both_precisions(cell.exhibit)]
        own = [cell for cell in chosen if cell.dtype == "bf16" or _in_both_precisions(cell.exhibit)]
        in_bf16 = replace(whole, cells=own, dtypes=["bf16"], checks_in_file=checks)
        return in_bf16 if all((cell.exhibit, cell.model) in in_bf16.check_tasks for cell in checks) else whole

    @cached_property
    def is_whole(self) -> bool:
        return is_whole(self.workspace, self.selected)

    @property
    def deciding_dtype(self) -> str:
        return expectations.deciding_dtype(self.workspace.profile, self.dtypes)

    @cached_property
    def expected(self) -> dict[Key, list[Expected]]:
        """The expected rows of each cell in the selection: one for each recorded seed, or one for all."""
        found: dict[Key, list[Expected]] = defaultdict(list)
        models = {name: {task.model for task in self.workspace.tasks(EXHIBITS[name].reads)} for name in self.selected}
        for row in expectations.of(self.workspace.profile):
            if row.model in models.get(row.exhibit, ()):
                for dtype in DTYPES if _in_both_precisions(row.exhibit) else self.dtypes:
                    if row.dtype in (None, dtype):
                        found[row.exhibit, row.model, dtype, row.cell].append(row)
        return dict(found)

    @cached_property
    def decided_by_supporting_cells(self) -> set[str]:
        """The exhibits without a headline cell, if they were asked for by name or no other exhibit has one."""
        with_headline = {key[0] for key, rows in self.expected.items() if rows[0].headline}
        if with_headline and self.is_whole:
            return set()
        return set(self.selected) - with_headline

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """Each expected cell's verdict, with the bf16 differences that fp32 explains marked as rounding."""
        if not any(map(self._may_be_rounding, self._plain_verdicts)):
            return self._plain_verdicts
        in_fp32 = replace(self, cells=[*self.cells, *self.checks], dtypes=["fp32"])._plain_verdicts
        evidence = Fp32Evidence([verdict for verdict in in_fp32 if verdict.dtype == "fp32"])
        return [
            evidence.reconsider(verdict) if self._may_be_rounding(verdict) else verdict
            for verdict in self._plain_verdicts
        ]

    def _may_be_rounding(self, verdict: Verdict) -> bool:
        """Never in an exhibit that compares the two precisions, so that a fault of bf16 alone is caught there."""
        if verdict.dtype != "bf16" or _in_both_precisions(verdict.expected.exhibit):
            return False
        # Rounding can change which prompts an exhibit analyses, and so which of the reference's cells it has.
        absent = verdict.word == "not-run" and self.workspace.profile.expected == "reference"
        return verdict.word == "differs" or (absent and verdict.panel in self._panels_in_bf16)

    @cached_property
    def _panels_in_bf16(self) -> set[tuple[str, str]]:
        return {(cell.exhibit, cell.model) for cell in self.cells if cell.dtype == "bf16"}

    @cached_property
    def check_tasks(self) -> dict[tuple[str, str], list[Task]]:
        """For each exhibit and model that would fail a bf16 run, the fp32 measurements that could explain it."""
        failing = dict.fromkeys(v.panel for v in self._plain_verdicts if v.decisive and self._may_be_rounding(v))
        return {
            (exhibit, model): [t for t in self.workspace.tasks(EXHIBITS[exhibit].reads, ["fp32"]) if t.model == model]
            for exhibit, model in failing
            if "fp32" not in self.dtypes and not self.strict
        }

    @cached_property
    def checks(self) -> Sequence[Cell]:
        """The fp32 cells of a bf16 run, which were measured only to tell rounding from a real difference."""
        if not (results := self.results):
            return self.checks_in_file
        return [
            cell
            for (exhibit, model), tasks in self.check_tasks.items()
            if all(self.workspace.manifest(task) and not results.absence(task) for task in tasks)
            for cell in results.derive(EXHIBITS[exhibit], (model, "fp32"), tasks)
        ]

    @cached_property
    def _plain_verdicts(self) -> list[Verdict]:
        measured: dict[Key, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            measured[cell.exhibit, cell.model, cell.dtype, cell.name].append(cell)
        return [verdict for key, rows in self.expected.items() for verdict in self._judge(key, rows, measured[key])]

    def _judge(self, key: Key, rows: list[Expected], cells: list[Cell]) -> Iterator[Verdict]:
        """Judge a cell under each seed. Greedy results do not depend on the seed, so any recorded one stands in."""
        exhibit, model, dtype, name = key
        params, by_seed = self.workspace.params, {row.seed: row for row in rows}
        within = tolerance(rows[0], params.tolerances)
        counts = rows[0].headline or exhibit in self.decided_by_supporting_cells
        required = self.strict or (counts and dtype == self.deciding_dtype)
        rounds_freely = dtype == "bf16" and self.workspace.profile.expected == "reference"
        decisive = required or (counts and _in_both_precisions(exhibit) and not rounds_freely)
        kind = "rate" if name.endswith(EXHIBITS[exhibit].rates) else rows[0].kind
        for cell in cells:
            row, ties_count = by_seed.get(cell.seed, rows[0]), can_tie(cell.value, kind, params.models[model].layers)
            word, note = judge(cell, row, params.tolerances, ties_count=ties_count, picks=self._picks[model, dtype])
            yield Verdict(row, dtype, cell, within, word, note, decisive, cell.seed)
        # A run says why a measurement is absent. A file cannot, and only the fp32 half of `paper` may not have fitted.
        optional = dtype != self.deciding_dtype and self.workspace.profile.expected == "published"
        required = required or (self.results is None and not optional)
        seeds, due = [cell.seed for cell in cells], EXHIBITS[exhibit].seeds(self.workspace.profile)
        if not cells:
            absence = self.why_absent(key)
            for seed in [None] if None in by_seed else due:
                yield Verdict(
                    rows[0], dtype, None, within, "not-run", absence.reason, required and not absence.excused, seed
                )
        elif None not in seeds:
            for seed in (seed for seed in due if seed not in seeds):
                note = f"Seed {seed} is missing. To judge only some seeds, name them with --seed."
                yield Verdict(rows[0], dtype, None, within, "not-run", note, required, seed)

    @cached_property
    def _picks(self) -> dict[tuple[str, str], dict[str, Value]]:
        """Every expected value by model and precision, in the selection or not."""
        picks: dict[tuple[str, str], dict[str, Value]] = defaultdict(dict)
        for row in expectations.of(self.workspace.profile):
            for dtype in [row.dtype] if row.dtype else DTYPES:
                picks[row.model, dtype].setdefault(f"{row.exhibit}/{row.cell}", row.value)
        return picks

    @cached_property
    def unmatched(self) -> list[Cell]:
        """The cells that nothing is expected of, in a profile that expects values."""
        if self.workspace.profile.expected == "nothing":
            return []
        return [cell for cell in self.cells if (cell.exhibit, cell.model, cell.dtype, cell.name) not in self.expected]

    @cached_property
    def departures(self) -> list[ChangedParam]:
        return departures(self.workspace.params, self.workspace.name)

    @cached_property
    def unmeasured(self) -> dict[Task, NotMeasured]:
        """The measurements that the selected exhibits need and lack."""
        if self.results is None:
            return {}

        # What only the claims need counts if it was tried, since claims do not set the exit code.
        tried = filter(self.workspace.last_failure, tasks_behind(self.workspace, needed_with(self.selected)))
        tasks = [*tasks_behind(self.workspace, self.selected), *tried]
        return {task: absence for task in tasks if (absence := self.results.absence(task))}

    @cached_property
    def claims(self) -> list[ClaimResult]:
        cells = [*self.cells, *self.further_cells]
        return findings(self.workspace.params, self.workspace.profile.models, cells, self.deciding_dtype)

    @cached_property
    def in_other_precision(self) -> tuple[str, list[ClaimResult]]:
        """Return its name and the claims in it: of this run if that has both, and else of the reference."""
        workspace, other = self.workspace, next(dtype for dtype in DTYPES if dtype != self.deciding_dtype)
        if other in self.dtypes:
            name, cells = str(other), [*self.cells, *self.further_cells]
        elif workspace.profile.expected == "reference" and self.claims:
            name, cells = f"the {other} reference", [*read_cells(expectations.REFERENCE).values()]
        else:
            return other, []
        return name, findings(workspace.params, workspace.profile.models, cells, other)

    @property
    def by_claim(self) -> list[list[ClaimResult]]:
        return [list(findings) for _, findings in groupby(self.claims, lambda finding: finding.claim)]

    @cached_property
    def stale(self) -> list[Task]:
        return [task for task in self.results.stale if task in self.manifests] if self.results else []

    @cached_property
    def manifests(self) -> dict[Task, dict[str, Any]]:
        """Of the measurements behind the cells."""
        used = {(cell.experiment, cell.model, cell.dtype) for cell in self.cells}
        measurements = self.results.measurements if self.results else {}
        return {task: stored.manifest for task, stored in measurements.items() if task in used}

    @cached_property
    def failures(self) -> list[Verdict]:
        failing = ("differs", "near-tie", "rounding", "disputed") if self.strict else ("differs",)
        return [verdict for verdict in self.verdicts if verdict.decisive and verdict.word in failing]

    @property
    def incomplete(self) -> bool:
        return (
            bool(self.workspace.refused or self.undrawn)
            or any(not absence.excused for absence in self.unmeasured.values())
            or any(verdict.decisive and verdict.word == "not-run" for verdict in self.verdicts)
        )

    @property
    def compared(self) -> int:
        """How many cells that can set the exit code were compared."""
        return sum(verdict.decisive and verdict.word != "not-run" for verdict in self.verdicts)

    @property
    def exit_code(self) -> int:
        """Comparing nothing is never a pass."""
        return 3 if self.incomplete or self.stale or not self.compared else 1 if self.failures else 0

    @cached_property
    def counts(self) -> dict[tuple[str, str, str], Counter]:
        """Verdicts by paper, standing and precision."""
        counts: dict[tuple[str, str, str], Counter] = defaultdict(Counter)
        for verdict in self.verdicts:
            standing = "headline" if verdict.expected.headline else "supporting"
            counts[verdict.paper, standing, verdict.dtype][verdict.word] += 1
        return dict(sorted(counts.items(), key=lambda item: (list(PAPERS).index(item[0][0]), item[0])))


@contextmanager
def noting_faults(exhibit: str, faults: dict[str, str]) -> Iterator[None]:
    """A fault in one exhibit's code must not cost a long run its verdicts and its report."""
    try:
        yield
    except (UsageError, OSError, MemoryError):  # These are not that exhibit's.
        raise
    except Exception as error:
        faults.setdefault(exhibit, f"{type(error).__name__}: {one_line(error)}")


def _in_both_precisions(exhibit: str) -> bool:
    return any(EXPERIMENTS[group].both_dtypes for group in EXHIBITS[exhibit].reads)
