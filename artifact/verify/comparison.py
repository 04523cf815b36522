"""Runs side by side: their claims, and the cells that moved beyond tolerance. No expected value plays a part."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from artifact.catalog.papers import CLAIMS
from artifact.models.spec import ModelSpec
from artifact.store.expected import Expected
from artifact.study.cells import Cell
from artifact.study.claims import Claim
from artifact.verify.claims import ClaimResult
from artifact.verify.review import Review
from artifact.verify.verdicts import agrees, tolerance

NAMES_A_LAYER = re.compile(r"(^|\.)(L\d+|layer$|\w+_layers?$)")


@dataclass(frozen=True, eq=False)
class ComparedRun:
    """One model in one workspace, in that workspace's first precision."""

    label: str
    review: Review
    model: str

    @property
    def spec(self) -> ModelSpec:
        return self.review.workspace.params.models[self.model]

    @property
    def checkpoint(self) -> tuple:
        return self.spec.repo, self.spec.revision, self.spec.adapter

    @property
    def vision(self) -> bool:
        return bool(self.review.workspace.family(self.model).vision)

    @cached_property
    def cells(self) -> dict[tuple[str, str], Cell]:
        """By exhibit and name, under the first seed where there are several."""
        found: dict[tuple[str, str], Cell] = {}
        for cell in [*self.review.cells, *self.review.further_cells]:
            if (cell.model, cell.dtype) == (self.model, self.review.deciding_dtype):
                found.setdefault((cell.exhibit, cell.name), cell)
        return found

    @cached_property
    def findings(self) -> dict[Claim, ClaimResult]:
        return {finding.claim: finding for finding in self.review.claims if finding.model == self.model}

    @property
    def millions(self) -> float:
        """Of parameters, as counted when it was loaded."""
        stored = self.review.results.measurements.items() if self.review.results else ()
        counts = (each.manifest.get("parameters") for task, each in stored if task.model == self.model)
        return next(filter(None, counts), self.spec.billions * 1e9) / 1e6


class Change(NamedTuple):
    """One cell of one run, beside the same cell of its baseline."""

    run: ComparedRun
    cell: Cell
    baseline: ComparedRun
    before: Cell | None
    tolerance: float

    @property
    def moved(self) -> bool:
        return self.before is not None and not agrees(self.cell.value, self.before.value, self.tolerance)

    @property
    def changed(self) -> bool:
        """Whether the value or its interval is another at all. A setting that changes no cell has tested nothing."""
        if self.before is None:
            return False
        now, before = self.cell.row(), self.before.row()
        return any(now[name] != before[name] for name in ("value", "low", "high"))


@dataclass(frozen=True)
class Comparison:
    runs: Sequence[ComparedRun]
    remarks: Sequence[str] = ()
    reviews: Sequence[Review] = ()

    @classmethod
    def of(cls, reviews: Mapping[str, Review], remarks: Sequence[str] = (), models: Sequence[str] = ()) -> "Comparison":
        """A run is named for its model, its workspace or both: whichever tells it from the others."""
        found = [
            ComparedRun(label, review, model)
            for label, review in reviews.items()
            for model in review.workspace.profile.models.of()
            if model in models or not models
        ]
        measured = [run for run in found if run.cells]
        names = Counter(run.spec.name for run in measured)

        def label(run: ComparedRun) -> str:
            if names[run.spec.name] == 1:
                return run.spec.name
            return run.label if len(names) == 1 else f"{run.spec.name}, {run.label}"

        empty = [f"{run.spec.name} has no measurement in {run.label}." for run in found if not run.cells]
        return cls(
            [ComparedRun(label(run), run.review, run.model) for run in measured],
            [*remarks, *empty],
            [*reviews.values()],
        )

    def baseline(self, run: ComparedRun) -> ComparedRun:
        """Return the first run of the same checkpoint. That run itself is set beside the first model of its kind."""
        same = next(each for each in self.runs if each.checkpoint == run.checkpoint)
        return same if same is not run else next(each for each in self.runs if each.vision == run.vision)

    @cached_property
    def changes(self) -> list[Change]:
        return [change for run in self.runs for change in self._changes(run, self.baseline(run))]

    def _changes(self, run: ComparedRun, baseline: ComparedRun) -> Iterator[Change]:
        tolerances = baseline.review.workspace.params.tolerances
        for key, cell in run.cells.items():
            # A layer's number means another place in a model of another depth.
            alike = run.spec.layers == baseline.spec.layers or not NAMES_A_LAYER.search(cell.name)
            before = baseline.cells.get(key) if alike and baseline is not run else None
            within = tolerance(
                Expected(cell.exhibit, run.model, cell.name, (before or cell).value, cell.kind, headline=False),
                tolerances,
            )
            yield Change(run, cell, baseline, before, within)

    @cached_property
    def claims(self) -> list[Claim]:
        """Those that some run has judged."""
        judged = {claim for run in self.runs for claim, finding in run.findings.items() if finding.status != "not-run"}
        return [claim for claim in CLAIMS if claim in judged]

    def status(self, run: ComparedRun, claim: Claim) -> str:
        return run.findings[claim].status if claim in run.findings else ""

    def repeats(self, claim: Claim) -> list[list[ComparedRun]]:
        """Return the runs of each checkpoint that has judged a claim more than once."""
        judging: dict[tuple, list[ComparedRun]] = defaultdict(list)
        for run in self.runs:
            if self.status(run, claim) not in ("", "not-run"):
                judging[run.checkpoint].append(run)
        return [runs for runs in judging.values() if len(runs) > 1]
