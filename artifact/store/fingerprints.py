"""The names of stimuli and measurements: hashes of all that can change their numbers, and of nothing else."""

import hashlib
import json
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from artifact.base.imports import needed_files
from artifact.base.paths import PACKAGE
from artifact.base.syntax_hash import syntax_hash
from artifact.store import packages
from artifact.study.experiment import Experiment, Stimuli

RUNNER, STIMULI_FILES = "artifact.study.runner", "artifact.store.stimuli"
READ_BY_THE_RUNNER = ("profiles.{profile}.seeds", "models.{model}", "completion", "tie_window")
# They only refuse, report, stop, write or name folders.
WITHOUT_EFFECT = [
    f"artifact.{name}"
    for name in (
        *("base.errors", "base.files", "base.progress", "base.interrupts"),
        *("models.gpus", "patching.self_check", "store.workspace"),
    )
]
Read = list[tuple[list[str], Any]]  # Parameters, each with its path.


def hashed(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


@cache
def code(*modules: str) -> str:
    """Return a hash of the installed versions, and of the syntax of these modules and all that they import.

    Python also runs the `__init__` of each package around them. Those are hashed, but their imports are not followed,
    since a paper's imports its tables and figures.
    """
    needed = needed_files(*modules, without=WITHOUT_EFFECT)
    around = {folder / "__init__.py" for file in needed for folder in file.parents if folder.is_relative_to(PACKAGE)}
    return hashed(packages.releases(), *map(syntax_hash, sorted({*needed, *filter(Path.exists, around)})))


def code_of(stage: Stimuli | Experiment, *families: str) -> str:
    module, _, function = stage.entry.partition(":")
    runner = [RUNNER] if isinstance(stage, Experiment) else []
    return hashed(
        function, code(module, STIMULI_FILES, *runner, *(f"artifact.models.families.{name}" for name in families))
    )


def read_by(stage: Stimuli | Experiment, values: dict[str, Any], profile: str, model: str = "") -> Read:
    names = (*READ_BY_THE_RUNNER, *stage.params) if isinstance(stage, Experiment) else stage.params
    paths = ([part.format(profile=profile, model=model) for part in name.split(".")] for name in names)
    return [(path, reduce(getitem, path, values)) for path in paths]


def bearing_on(model: str, read: Read, keys: set[str]) -> list[Any]:
    """Return the values without what they say of other models, and without this one's key and description."""

    def own(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return value.get(model) if value.keys() <= keys else {name: own(each) for name, each in value.items()}

    return [
        [role for role, models in value.items() if model in models] if path[2:] == ["models"] else own(value)
        for path, value in read
        if path[0] != "models"
    ]
