"""A workspace is the folder in which one profile is measured.

It holds `params.yaml`, the measurements in `results/<profile>/`, and the outputs in `paper_tables/<profile>/` and
`figures/<profile>/`. A measurement is *current* if its manifest has the fingerprint that the present code, parameters
and weights give. Otherwise it is *stale*. A *recorded* measurement is neither: `recorded.py` explains it.
"""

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
from artifact.store.fingerprints import Read, code_of, hashed, read_by, values_affecting
from artifact.store.measurements import DamagedError, Measurement
from artifact.study.params import Params, Profile


class Task(NamedTuple):
    """One experiment on one model in one precision. A DVC stage measures it."""

    experiment: str
    model: str
    dtype: Dtype

    def __str__(self) -> str:
        return f"{self.experiment}, {self.model}, {self.dtype}"


class NotMeasured(NamedTuple):
    """The reason why a task has no usable measurement. If it is `excused`, the run still counts as complete."""

    reason: str
    excused: bool = False
    damaged: bool = False


@dataclass(frozen=True)
class Workspace:
    """The folder and parameters of one profile. Creating this object writes nothing."""

    root: Path
    params: Params
    name: str  # The profile's name.
    elsewhere: Path | None = None  # The folder for the tables, figures and report, if that is not the root.
    refused: Mapping[str, str] = field(default_factory=dict)  # Requested models that cannot run, with the reasons.

    @property
    def out(self) -> Path:
        """The folder under which the tables, figures and report are written."""
        return self.elsewhere or self.root

    @property
    def profile(self) -> Profile:
        """The profile's models, precisions, seeds and sample sizes."""
        return self.params.profiles[self.name]

    @property
    def is_for_one_selection(self) -> bool:
        """Whether a run wrote this params.yaml, which then has one profile. A clone's has several."""
        return len(self.params.profiles) == 1

    @cached_property
    def is_recorded(self) -> bool:
        """Whether the folder holds recorded measurements, of this profile or of another."""
        return any(files.contains(path, '"recorded": true') for path in self.root.glob("results/*/*/*/manifest.json"))

    @property
    def results(self) -> Path:
        """The folder of the stimuli and measurements."""
        return self.root / "results" / self.name

    @property
    def tables(self) -> Path:
        """The folder of the tables and of cells.csv."""
        return self.out / "paper_tables" / self.name

    @property
    def figures(self) -> Path:
        """The folder of the figures."""
        return self.out / "figures" / self.name

    @property
    def command(self) -> str:
        """The command that last ran in this workspace, or that would repeat a recorded run, without `--only`."""
        if (path := self.results / "command").exists():
            return path.read_text("utf-8")
        precision = f" --dtype {self.profile.dtypes[0]}" if self.is_recorded else ""
        return f"artifact reproduce --profile {self.name}{precision}"

    @property
    def refusals(self) -> Path:
        """The file that stores `refused`."""
        return self.results / "not-run" / "refused.json"

    @property
    def known_files(self) -> Path:
        """The file in which a command caches the hashes of model weights for its stages."""
        return self.root / ".dvc" / "tmp" / "weights.json"

    def tasks(self, experiments: Iterable[str] = EXPERIMENTS, dtypes: Sequence[Dtype] = ()) -> list[Task]:
        """Return the tasks of these experiments, in the profile's precisions unless others are given."""
        return [
            Task(experiment.name, model, dtype)
            for experiment in map(EXPERIMENTS.__getitem__, experiments)
            for model in self.profile.models.of(*experiment.roles)
            for dtype in dtypes or (DTYPES if experiment.both_dtypes else self.profile.dtypes)
        ]

    def stage(self, task: Task) -> str:
        """Return the name of the DVC stage that measures a task."""
        return f"measure-{task.experiment}@{self.name}-{task.model}-{task.dtype}"

    def folder(self, task: Task) -> Path:
        """Return the folder of a task's measurement."""
        return self.results / task.experiment / f"{task.model}-{task.dtype}"

    def family(self, model: str) -> Family:
        """Return the architecture family of the model that has this key in params.yaml."""
        return FAMILIES[self.params.models[model].family]

    def stimuli_of(self, task: Task) -> str:
        """Return the kind of stimuli that a task reads, which may differ for a vision model."""
        experiment = EXPERIMENTS[task.experiment]
        for_vision = experiment.stimuli_for_vision if self.family(task.model).vision else None
        return for_vision or experiment.stimuli

    def stimuli_folder(self, kind: str) -> Path:
        """Return the folder of one kind of stimuli."""
        return self.results / "stimuli" / kind

    def stimuli_fingerprint(self, kind: str) -> str:
        """Return a hash of the code and parameters that generate one kind of stimuli."""
        stimuli = STIMULI[kind]
        keys = self.profile.models.of(stimuli.fitted_to) if stimuli.fitted_to else []
        families = [self.params.models[key].family for key in keys]
        values = [value for _, value in read_by(stimuli, self._values, self.name)]
        return hashed(code_of(stimuli, *families), values, keys, families)

    def stimuli_are_current(self, kind: str) -> bool:
        """Return whether the saved stimuli come from the present code and parameters."""
        mark = self.stimuli_folder(kind) / "fingerprint"
        return mark.exists() and mark.read_text() == self.stimuli_fingerprint(kind)

    def fingerprint(self, task: Task) -> str:
        """Return the fingerprint of a task's current measurement. It is the same in every workspace."""
        values = values_affecting(task.model, self.values_read_by(task), {*self.params.models})
        return hashed(self.model_fingerprint(task), code_of(STIMULI[self.stimuli_of(task)]), values)

    def model_fingerprint(self, task: Task) -> str:
        """Return a hash of the code and the model alone. Under it, the same patched tokens give the same results."""
        code = code_of(EXPERIMENTS[task.experiment], self.params.models[task.model].family)
        return hashed(code, self._models[task.model], task.dtype)

    @cached_property
    def _models(self) -> dict[str, Any]:
        return {key: content_hashes.described(self.params.models[key]) for key in self.profile.models.of()}

    def manifest(self, task: Task) -> dict[str, Any] | None:
        """Return the manifest of a task's measurement if that is intact and current, and otherwise None."""
        stored = self.open(task)
        return stored.manifest if isinstance(stored, Measurement) else None

    def open(self, task: Task, *, stale_too: bool = False) -> Measurement | NotMeasured:
        """Return a task's intact and current measurement, or why there is none.

        `stale_too` accepts a stale or a recorded one.
        """
        try:
            stored = Measurement.open(self.folder(task))
        except DamagedError as error:
            return NotMeasured(str(error), damaged=True)
        if stored and (stale_too or stored.is_current(self.fingerprint(task))):
            return stored
        if stored and stored.is_recorded:
            return NotMeasured("A recorded measurement does not count as your own run. `artifact report` checks it.")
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
        """Save why a task was not measured. None deletes the saved reason."""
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
        return [entry for stage in stages for entry in read_by(stage, self._values, self.name, task.model)]

    def manifest_params(self, task: Task) -> list[dict[str, Any]]:
        """Return those parameters in the form that a manifest stores."""
        return [{"name": path, "value": value} for path, value in self.values_read_by(task)]
