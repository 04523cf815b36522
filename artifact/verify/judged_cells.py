"""Judges all the cells of a run, and decides which verdicts can set the exit code.

Each expected value is paired with the measured cells of the same exhibit, model, precision and name. An expected value
without a cell is `not-run`. A verdict is *decisive* if it can set the exit code. By default those are the verdicts on
headline cells in the deciding precision, and with `--strict` all are, except those on experiments that the authors did
not publish. Finally, each difference in bf16 is checked against the same measurement in fp32.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from artifact.base.near_ties import Value
from artifact.base.schema import DTYPES
from artifact.catalog.papers import EXHIBITS, EXPERIMENTS
from artifact.store import expected as expectations
from artifact.store.grouping import group_by
from artifact.store.results import Results, is_whole
from artifact.store.workspace import NotMeasured, Task, Workspace
from artifact.study.cells import Cell
from artifact.verify.rounding import mark_rounding
from artifact.verify.verdicts import Verdict, can_tie, judge, tolerance

CellAddress = tuple[str, str, str, str]  # A cell's exhibit, model, precision and name.


def compares_precisions(exhibit: str) -> bool:
    """Return whether an exhibit is always measured in both bf16 and fp32, in order to compare them."""
    return any(EXPERIMENTS[name].both_dtypes for name in EXHIBITS[exhibit].reads)


def _address(cell: Cell) -> CellAddress:
    return cell.exhibit, cell.model, cell.dtype, cell.name


@dataclass(frozen=True)
class JudgedCells:
    """The cells of the selected exhibits, with their verdicts. `Review` builds one and adds the claims."""

    workspace: Workspace
    cells: Sequence[Cell]
    dtypes: Sequence[str]
    selected: Collection[str]  # The ids of exhibits.
    why_absent: Callable[[CellAddress], NotMeasured]
    results: Results | None = None  # None if the cells come from a file.
    strict: bool = False
    checks_in_file: Sequence[Cell] = ()  # See `checks`.

    @cached_property
    def is_whole(self) -> bool:
        """Whether the selection has all the exhibits of a run without `--only`."""
        return is_whole(self.workspace, self.selected)

    @property
    def deciding_dtype(self) -> str:
        """The precision that sets the exit code."""
        return expectations.deciding_dtype(self.workspace.profile, self.dtypes)

    @cached_property
    def expected(self) -> dict[CellAddress, list[expectations.Expected]]:
        """The expected values of each selected cell: one for each recorded seed, or one for all seeds."""
        rows: dict[CellAddress, list[expectations.Expected]] = {}
        models = {name: {task.model for task in self.workspace.tasks(EXHIBITS[name].reads)} for name in self.selected}
        for row in expectations.of(self.workspace.profile):
            for dtype in DTYPES if compares_precisions(row.exhibit) else self.dtypes:
                if row.model in models.get(row.exhibit, ()) and row.dtype in (None, dtype):
                    rows.setdefault((row.exhibit, row.model, dtype, row.cell), []).append(row)
        return rows

    @cached_property
    def unmatched(self) -> list[Cell]:
        """The measured cells that have no expected value, in a profile that expects values."""
        expects_values = self.workspace.profile.expected != "nothing"
        return [cell for cell in self.cells if expects_values and _address(cell) not in self.expected]

    @cached_property
    def unpublished(self) -> set[str]:
        """The exhibits whose expected values the authors recorded and did not publish. They never set the exit code."""
        return {rows[0].exhibit for rows in self.expected.values() if rows[0].unpublished}

    @cached_property
    def decided_by_supporting_cells(self) -> set[str]:
        """The exhibits without a headline cell, if they were asked for by name or no other exhibit has one."""
        with_headline = {rows[0].exhibit for rows in self.expected.values() if rows[0].headline}
        return set() if with_headline and self.is_whole else set(self.selected) - with_headline - self.unpublished

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """Each expected cell's verdict, with the bf16 differences that fp32 explains marked as rounding."""
        plain = self._plain_verdicts
        if not (suspects := [*filter(self._may_be_rounding, plain)]):
            return plain
        in_fp32 = replace(self, cells=[*self.cells, *self.checks], dtypes=["fp32"])._plain_verdicts
        marked = mark_rounding(suspects, [verdict for verdict in in_fp32 if verdict.dtype == "fp32"])
        return [next(marked) if self._may_be_rounding(verdict) else verdict for verdict in plain]

    def verdict_of(self, cell: Cell) -> Verdict | None:
        """Return the verdict on a measured cell, or None if it has no expected value."""
        return self._by_cell_id.get(cell.id)

    @cached_property
    def _by_cell_id(self) -> dict[tuple, Verdict]:
        return {verdict.cell.id: verdict for verdict in self.verdicts if verdict.cell}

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
        if not self.results:
            return self.checks_in_file
        cells = []
        for (exhibit, _), tasks in self.check_tasks.items():
            if all(map(self.workspace.manifest, tasks)) and not self.results.first_absence(tasks):
                cells += [cell for task in tasks for cell in self.results.derive(EXHIBITS[exhibit], task)]
        return cells

    def _may_be_rounding(self, verdict: Verdict) -> bool:
        # An exhibit that compares the precisions is never excused, so that it catches a bug that affects only bf16.
        if verdict.dtype != "bf16" or compares_precisions(verdict.expected.exhibit):
            return False
        # Rounding can change which prompts an exhibit analyses, and so which of the reference's cells it has.
        absent = verdict.status == "not-run" and self.workspace.profile.expected == "reference"
        return verdict.status == "differs" or (absent and verdict.panel in self._panels_in_bf16)

    @cached_property
    def _panels_in_bf16(self) -> set[tuple[str, str]]:
        return {(cell.exhibit, cell.model) for cell in self.cells if cell.dtype == "bf16"}

    @cached_property
    def _plain_verdicts(self) -> list[Verdict]:
        """The verdicts before rounding is considered."""
        measured = group_by(self.cells, _address)
        return [verdict for address in self.expected for verdict in self._judge(address, measured.get(address, []))]

    def _judge(self, address: CellAddress, cells: list[Cell]) -> Iterator[Verdict]:
        """Judge a cell under each seed. Greedy results do not depend on the seed, so any recorded one stands in."""
        exhibit, model, dtype, name = address
        params, profile, rows = self.workspace.params, self.workspace.profile, self.expected[address]
        by_seed = {row.seed: row for row in rows}
        within = tolerance(rows[0], params.tolerances)
        counts = rows[0].headline or exhibit in self.decided_by_supporting_cells
        required = (self.strict and not rows[0].unpublished) or (counts and dtype == self.deciding_dtype)
        rounds_freely = dtype == "bf16" and profile.expected == "reference"
        decisive = required or (counts and compares_precisions(exhibit) and not rounds_freely)
        kind = "rate" if name.endswith(EXHIBITS[exhibit].rates) else rows[0].kind
        for cell in cells:
            row, ties_count = by_seed.get(cell.seed, rows[0]), can_tie(cell.value, kind, params.models[model].layers)
            status, note = judge(cell, row, params.tolerances, ties_count=ties_count, picks=self._picks[model, dtype])
            yield Verdict(row, dtype, cell, within, status, note, decisive, cell.seed)
        # A run records why a measurement is absent, but a file cannot. So a file must have every cell, except the fp32
        # cells of the papers' models, which may not have fitted in memory, and those of unpublished experiments.
        optional = rows[0].unpublished or (dtype != self.deciding_dtype and profile.expected == "published")
        required = required or (self.results is None and not optional)
        seeds, due = [cell.seed for cell in cells], EXHIBITS[exhibit].seeds(profile)
        if not cells:
            reason, excused, _ = self.why_absent(address)
            for seed in [None] if None in by_seed else due:
                yield Verdict(rows[0], dtype, None, within, "not-run", reason, required and not excused, seed)
        elif None not in seeds:
            for seed in [seed for seed in due if seed not in seeds]:
                note = f"Seed {seed} is missing. To judge only some seeds, name them with --seed."
                yield Verdict(rows[0], dtype, None, within, "not-run", note, required, seed)

    @cached_property
    def _picks(self) -> dict[tuple[str, str], dict[str, Value]]:
        """Every expected value by model and precision, whether or not its exhibit is selected."""
        picks: dict[tuple[str, str], dict[str, Value]] = {}
        for row in expectations.of(self.workspace.profile):
            for dtype in [row.dtype] if row.dtype else DTYPES:
                picks.setdefault((row.model, dtype), {}).setdefault(f"{row.exhibit}/{row.cell}", row.value)
        return picks
