"""A folder in which one profile is measured, and which of its measurements are current."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from pathlib import Path
from typing import Any, NamedTuple

from artifact import files
from artifact.config import Params, Profile
from artifact.paths import DATA, PACKAGE
from artifact.pipeline.groups import GROUPS, STIMULI, Group
from artifact.schema import DTYPES, Dtype

FORMAT = 1  # Of stored measurements.
LOCK = DATA / "requirements.lock"


class Task(NamedTuple):
    """One measuring stage."""

    group: str
    model: str
    dtype: Dtype

    def __str__(self) -> str:
        return f"{self.group}, {self.model}, {self.dtype}"


class Absence(NamedTuple):
    """Why there is no measurement. An excused one does not make a run incomplete."""

    reason: str
    excused: bool = False


@cache
def digest(*paths: Path) -> str:
    """A hash of what these files and folders hold, wherever they are."""
    hashed = hashlib.sha256()
    for path in paths:
        for file in sorted([path, *path.rglob("*")]):
            if file.is_file() and "__pycache__" not in file.parts:
                hashed.update(hashlib.sha256(file.read_bytes()).digest())
    return hashed.hexdigest()[:16]


def code_digest(group: Group) -> str:
    return digest(LOCK, *(PACKAGE / path for path in group.code))


@dataclass(frozen=True)
class Workspace:
    root: Path
    params: Params
    name: str  # Of the profile.

    @property
    def profile(self) -> Profile:
        return self.params.profiles[self.name]

    @property
    def results(self) -> Path:
        return self.root / "results" / self.name

    @property
    def tables(self) -> Path:
        return self.root / "paper_tables" / self.name

    @property
    def figures(self) -> Path:
        return self.root / "figures" / self.name

    def tasks(self, groups: Iterable[str] = GROUPS) -> list[Task]:
        return [
            Task(group.name, model, dtype)
            for group in map(GROUPS.__getitem__, groups)
            for model in self.profile.models.of(*group.roles)
            for dtype in (DTYPES if group.both_dtypes else self.profile.dtypes)
        ]

    def stage(self, task: Task) -> str:
        return f"measure-{task.group}@{self.name}-{task.model}-{task.dtype}"

    def folder(self, task: Task) -> Path:
        return self.results / task.group / f"{task.model}-{task.dtype}"

    def stimuli_folder(self, kind: str) -> Path:
        return self.results / "stimuli" / kind

    def stimuli_fingerprint(self, kind: str) -> str:
        return self._fingerprint(STIMULI[kind])

    def stimuli_are_current(self, kind: str) -> bool:
        mark = self.stimuli_folder(kind) / "fingerprint"
        return mark.exists() and mark.read_text() == self.stimuli_fingerprint(kind)

    def fingerprint(self, task: Task) -> str:
        """Of the code, parameters and seeds that a measurement would be made from now."""
        return self._fingerprint(GROUPS[task.group], task.model, task.dtype)

    def manifest(self, task: Task) -> dict[str, Any] | None:
        """The manifest of a measurement that is whole and current."""
        try:
            manifest = json.loads((self.folder(task) / "manifest.json").read_bytes())
            whole = all((self.folder(task) / name).stat().st_size == size for name, size in manifest["files"].items())
        except (OSError, ValueError, KeyError):
            return None
        return manifest if whole and manifest["fingerprint"] == self.fingerprint(task) else None

    def absence(self, task: Task) -> Absence | None:
        if self.manifest(task):
            return None
        if self._note(task).exists():
            return Absence(*json.loads(self._note(task).read_bytes()))
        if self.folder(task).exists():
            return Absence("The measurement is stale: its code, parameters or files have changed. Reproduce it again.")
        return Absence("It has not been measured here. Run `artifact reproduce`.")

    def record_absence(self, task: Task, absence: Absence | None) -> None:
        if absence is None:
            self._note(task).unlink(missing_ok=True)
        else:
            files.write(self._note(task), json.dumps(absence))

    def _note(self, task: Task) -> Path:
        return self.results / "not-run" / f"{'-'.join(task)}.json"

    @cached_property
    def _values(self) -> dict[str, Any]:
        return self.params.model_dump(mode="json")

    def _fingerprint(self, group: Group, model: str = "", dtype: str = "") -> str:
        def value(name: str, image_model: str = "") -> Any:
            if "{image_model}" in name and not image_model:
                return [value(name, each) for each in self.profile.models.images]
            parts = (part.format(profile=self.name, model=model, image_model=image_model) for part in name.split("."))
            return reduce(lambda section, part: section[part], parts, self._values)

        inputs = [dtype, code_digest(group), *map(value, group.params), *map(self.stimuli_fingerprint, group.stimuli)]
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]
