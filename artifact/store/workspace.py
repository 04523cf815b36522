"""A folder in which one profile is measured, and which of its measurements are current."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from artifact.base import files
from artifact.base.schema import DTYPES, Dtype
from artifact.catalog.papers import EXPERIMENTS, STIMULI
from artifact.models import content_hashes
from artifact.models.families import FAMILIES, Family
from artifact.store.fingerprints import Read, bearing_on, code_of, hashed, read_by
from artifact.store.measurements import DamagedError, Measurement
from artifact.study.params import Params, Profile


class Task(NamedTuple):
    """One measuring stage."""

    experiment: str
    model: str
    dtype: Dtype

    def __str__(self) -> str:
        return f"{self.experiment}, {self.model}, {self.dtype}"


class NotMeasured(NamedTuple):
    """Why there is no measurement. An excused one does not make a run incomplete."""

    reason: str
    excused: bool = False
    damaged: bool = False


@dataclass(frozen=True)
class Workspace:
    root: Path
    params: Params
    name: str  # Of the profile.
    elsewhere: Path | None = None  # Takes the tables, figures and report, if they do not go into the root.
    refused: Mapping[str, str] = field(default_factory=dict)  # Models that were asked for and are left out, with why.

    @property
    def out(self) -> Path:
        return self.elsewhere or self.root

    @property
    def profile(self) -> Profile:
        return self.params.profiles[self.name]

    @property
    def is_for_one_selection(self) -> bool:
        """A run writes a params.yaml with its profile alone. A clone's has several."""
        return len(self.params.profiles) == 1

    @property
    def results(self) -> Path:
        return self.root / "results" / self.name

    @property
    def tables(self) -> Path:
        return self.out / "paper_tables" / self.name

    @property
    def figures(self) -> Path:
        return self.out / "figures" / self.name

    @property
    def refusals(self) -> Path:
        return self.results / "not-run" / "refused.json"

    @property
    def known_files(self) -> Path:
        """Where a command leaves its hashes of weights for its stages."""
        return self.root / ".dvc" / "tmp" / "weights.json"

    def tasks(self, groups: Iterable[str] = EXPERIMENTS, dtypes: Sequence[Dtype] = ()) -> list[Task]:
        """Return the measurements of these experiments, in the profile's precisions unless others are given."""
        return [
            Task(group.name, model, dtype)
            for group in map(EXPERIMENTS.__getitem__, groups)
            for model in self.profile.models.of(*group.roles)
            for dtype in dtypes or (DTYPES if group.both_dtypes else self.profile.dtypes)
        ]

    def stage(self, task: Task) -> str:
        return f"measure-{task.experiment}@{self.name}-{task.model}-{task.dtype}"

    def folder(self, task: Task) -> Path:
        return self.results / task.experiment / f"{task.model}-{task.dtype}"

    def family(self, model: str) -> Family:
        return FAMILIES[self.params.models[model].family]

    def stimuli_of(self, task: Task) -> str:
        experiment = EXPERIMENTS[task.experiment]
        if experiment.stimuli_for_vision and self.family(task.model).vision:
            return experiment.stimuli_for_vision
        return experiment.stimuli

    def stimuli_folder(self, kind: str) -> Path:
        return self.results / "stimuli" / kind

    def stimuli_fingerprint(self, kind: str) -> str:
        stimuli = STIMULI[kind]
        keys = self.profile.models.of(stimuli.fitted_to) if stimuli.fitted_to else []
        families = [self.params.models[key].family for key in keys]
        values = [value for _, value in read_by(stimuli, self._values, self.name)]
        return hashed(code_of(stimuli, *families), values, keys, families)

    def stimuli_are_current(self, kind: str) -> bool:
        mark = self.stimuli_folder(kind) / "fingerprint"
        return mark.exists() and mark.read_text() == self.stimuli_fingerprint(kind)

    def fingerprint(self, task: Task) -> str:
        """Return the name of the measurement that would be made now. Any selection that needs it gets the same."""
        values = bearing_on(task.model, self.values_read_by(task), {*self.params.models})
        return hashed(self.model_fingerprint(task), code_of(STIMULI[self.stimuli_of(task)]), values)

    def model_fingerprint(self, task: Task) -> str:
        """Return a hash of the code and the model alone. Under it, the same patched tokens give the same results."""
        code = code_of(EXPERIMENTS[task.experiment], self.params.models[task.model].family)
        return hashed(code, self._models[task.model], task.dtype)

    @cached_property
    def _models(self) -> dict[str, Any]:
        return {key: content_hashes.described(self.params.models[key]) for key in self.profile.models.of()}

    def manifest(self, task: Task) -> dict[str, Any] | None:
        """Return the manifest of a measurement that is whole and current, and otherwise None."""
        found = self.open(task)
        return found.manifest if isinstance(found, Measurement) else None

    def open(self, task: Task, *, stale_too: bool = False) -> Measurement | NotMeasured:
        """Return a measurement that is whole and current, or else why there is none."""
        try:
            stored = Measurement.open(self.folder(task))
        except DamagedError as error:
            return NotMeasured(str(error), damaged=True)
        if stored and (stale_too or stored.manifest["fingerprint"] == self.fingerprint(task)):
            return stored
        if failure := self.last_failure(task):
            return failure
        if stored:
            return NotMeasured(
                "The measurement is stale: its code or parameters have changed. "
                "Reproduce it again, or read it as it is with `artifact report`."
            )
        return NotMeasured("It has not been measured here. Run `artifact reproduce`.")

    def last_failure(self, task: Task) -> NotMeasured | None:
        """Return why the last attempt to measure did not finish, if it did not."""
        return NotMeasured(*json.loads(self._note(task).read_bytes())) if self._note(task).exists() else None

    def record_absence(self, task: Task, absence: NotMeasured | None) -> None:
        if absence is None:
            self._note(task).unlink(missing_ok=True)
        else:
            files.write(self._note(task), json.dumps(absence))

    def _note(self, task: Task) -> Path:
        return self.results / "not-run" / f"{'-'.join(task)}.json"

    @cached_property
    def _values(self) -> dict[str, Any]:
        return self.params.model_dump(mode="json")

    def values_read_by(self, task: Task) -> Read:
        """Return the path and value of each parameter that a measurement and its stimuli depend on."""
        stages = EXPERIMENTS[task.experiment], STIMULI[self.stimuli_of(task)]
        return [each for stage in stages for each in read_by(stage, self._values, self.name, task.model)]
