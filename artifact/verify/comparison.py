"""Compares runs with each other, for `artifact compare` and `artifact sweep`. Expected values play no part.

Each run has a baseline among the others. A cell has *moved* if it differs from the baseline's by more than its
tolerance.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from artifact.catalog.papers import CLAIMS
from artifact.models.spec import ModelSpec
from artifact.store.expected import Expected
from artifact.store.grouping import group_by
from artifact.study.cells import Cell
from artifact.study.claims import Claim
from artifact.study.keys import LAYER, Key
from artifact.verify.claims import ClaimResult
from artifact.verify.review import Review
from artifact.verify.verdicts import agrees, tolerance


def names_a_layer(key: Key) -> bool:
    """Return whether a cell is read at a layer or a span of layers (`L14`, `L3-9`), or has layers as its value."""
    at_a_layer = any(LAYER.value_in(part.partition("-")[0]) is not None for part in key)
    return at_a_layer or key[-1] == "layer" or key[-1].endswith(("_layer", "_layers"))


@dataclass(frozen=True, eq=False)
class ComparedRun:
    """One model in one workspace, in the precision that sets that workspace's exit code."""

    label: str
    review: Review
    model: str

    @property
    def spec(self) -> ModelSpec:
        """The model's entry in params.yaml."""
        return self.review.workspace.params.models[self.model]

    @property
    def checkpoint(self) -> tuple:
        """What identifies the model's weights."""
        return self.spec.repo, self.spec.revision, self.spec.adapter

    @cached_property
    def cells(self) -> dict[tuple[str, Key], Cell]:
        """The cells by exhibit and key, under the first seed where there are several."""
        cells = [*self.review.cells, *self.review.further_cells]
        of_run = (cell for cell in cells if (cell.model, cell.dtype) == (self.model, self.review.deciding_dtype))
        return {key: seeds[0] for key, seeds in group_by(of_run, lambda cell: (cell.exhibit, cell.key)).items()}

    @cached_property
    def findings(self) -> dict[Claim, ClaimResult]:
        """The result of each claim on this model."""
        return {finding.claim: finding for finding in self.review.claims if finding.model == self.model}

    @property
    def millions(self) -> float:
        """The number of parameters in millions, as counted when the model was loaded."""
        stored = self.review.results.measurements.items() if self.review.results else ()
        counts = (measurement.manifest.get("parameters") for task, measurement in stored if task.model == self.model)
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
        """Whether the value differs from the baseline's by more than the tolerance."""
        return self.before is not None and not agrees(self.cell.value, self.before.value, self.tolerance)

    @property
    def changed(self) -> bool:
        """Whether the value or its interval differs at all. A setting that changes no cell has tested nothing."""
        now, before = self.cell.row(), (self.before or self.cell).row()
        return any(now[name] != before[name] for name in ("value", "low", "high"))


@dataclass(frozen=True)
class Comparison:
    """Several runs, with remarks for the reader and the reviews that the runs come from."""

    runs: Sequence[ComparedRun]
    remarks: Sequence[str] = ()
    reviews: Sequence[Review] = ()

    @classmethod
    def of(cls, reviews: Mapping[str, Review], remarks: Sequence[str] = (), models: Sequence[str] = ()) -> "Comparison":
        """Compare the models of these labelled reviews, or only those in `models`.

        A run is named after its model, its review's label or both, whichever distinguishes it from the others.
        """
        runs = [
            ComparedRun(label, review, model)
            for label, review in reviews.items()
            for model in review.workspace.profile.models.of()
            if model in models or not models
        ]
        measured = [run for run in runs if run.cells]
        names = Counter(run.spec.name for run in measured)

        def label(run: ComparedRun) -> str:
            if names[run.spec.name] == 1:
                return run.spec.name
            return run.label if len(names) == 1 else f"{run.spec.name}, {run.label}"

        empty = [f"{run.spec.name} has no measurement in {run.label}." for run in runs if not run.cells]
        return cls([replace(run, label=label(run)) for run in measured], [*remarks, *empty], [*reviews.values()])

    def baseline(self, run: ComparedRun) -> ComparedRun:
        """Return the first run of the same checkpoint. For that run itself, return the first text or vision run."""
        same = next(other for other in self.runs if other.checkpoint == run.checkpoint)
        alike = (other for other in self.runs if bool(other.spec.vision) == bool(run.spec.vision))
        return same if same is not run else next(alike)

    @cached_property
    def changes(self) -> list[Change]:
        """Every cell of every run, beside the same cell of its baseline."""
        return [change for run in self.runs for change in self._changes(run, self.baseline(run))]

    def _changes(self, run: ComparedRun, baseline: ComparedRun) -> Iterator[Change]:
        tolerances = baseline.review.workspace.params.tolerances
        for key, cell in run.cells.items():
            # The same layer number is a different relative depth in a model with more or fewer layers.
            alike = run.spec.layers == baseline.spec.layers or not names_a_layer(cell.key)
            before = baseline.cells.get(key) if alike and baseline is not run else None
            expected = Expected(cell.exhibit, run.model, cell.name, (before or cell).value, cell.kind, headline=False)
            yield Change(run, cell, baseline, before, tolerance(expected, tolerances))

    @cached_property
    def claims(self) -> list[Claim]:
        """The claims that at least one run has judged."""
        judged = {claim for run in self.runs for claim, finding in run.findings.items() if finding.status != "not-run"}
        return [claim for claim in CLAIMS if claim in judged]

    def status(self, run: ComparedRun, claim: Claim) -> str:
        """Return a claim's status in a run, or an empty string if it is not about that model."""
        return run.findings[claim].status if claim in run.findings else ""

    def repeats(self, claim: Claim) -> list[list[ComparedRun]]:
        """Return the runs of each checkpoint that has judged a claim more than once."""
        judging = (run for run in self.runs if self.status(run, claim) not in ("", "not-run"))
        return [runs for runs in group_by(judging, lambda run: run.checkpoint).values() if len(runs) > 1]
