"""Fingerprints: hashes of everything that can change the numbers of some stimuli or of a measurement.

The store keeps each measurement under its fingerprint, so it is reused exactly when nothing that matters has changed.
Code is hashed by its syntax, which leaves out comments and docstrings, and only the modules that a stage imports count.
Of the parameters, only those that the stage declares count.
"""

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
# These modules only check, report, stop, write files or name folders, so an edit to them changes no number.
WITHOUT_EFFECT = [f"artifact.base.{name}" for name in ("errors", "files", "progress", "interrupts")]
WITHOUT_EFFECT += ["artifact.models.gpus", "artifact.patching.self_check", "artifact.store.workspace"]
Read = list[tuple[list[str], Any]]  # Parameters, each as its path in params.yaml and its value.


def hashed(*parts: Any) -> str:
    """Return a short hash of values that can be written as JSON."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


@cache
def code(*modules: str) -> str:
    """Return a hash of the installed packages' versions, and of these modules and all that they import.

    Python also runs the `__init__` of each enclosing package. Those files are hashed too, but their imports are not
    followed, because a paper's `__init__` imports its tables and figures, which change no measurement.
    """
    needed = needed_files(*modules, without=WITHOUT_EFFECT)
    around = {folder / "__init__.py" for file in needed for folder in file.parents if folder.is_relative_to(PACKAGE)}
    return hashed(packages.releases(), *map(syntax_hash, sorted({*needed, *filter(Path.exists, around)})))


def code_of(stage: Stimuli | Experiment, *families: str) -> str:
    """Return a hash of the code that a stage runs on models of these families."""
    entries = stage.entries if isinstance(stage, Experiment) else [stage.entry]
    modules = [entry.partition(":")[0] for entry in entries]
    modules += [STIMULI_FILES, RUNNER] if isinstance(stage, Experiment) else [STIMULI_FILES]
    return hashed(entries, code(*modules, *(f"artifact.models.families.{name}" for name in families)))


def read_by(stage: Stimuli | Experiment, values: dict[str, Any], profile: str, model: str = "") -> Read:
    """Return the parameters that a stage reads for this profile and model."""
    names = (*READ_BY_THE_RUNNER, *stage.params) if isinstance(stage, Experiment) else stage.params
    paths = ([part.format(profile=profile, model=model) for part in name.split(".")] for name in names)
    return [(path, reduce(getitem, path, values)) for path in paths]


def values_affecting(model: str, read: Read, keys: set[str]) -> list[Any]:
    """Return the values in `read` that affect one model. `keys` are the keys of all the models.

    Entries about other models are left out, and so are this model's key and description. So a measurement is shared
    between selections that have other models, or that call this one by another key.
    """

    def for_model(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return value.get(model) if value.keys() <= keys else {name: for_model(inner) for name, inner in value.items()}

    return [
        [role for role, models in value.items() if model in models] if path[2:] == ["models"] else for_model(value)
        for path, value in read
        if path[0] != "models"
    ]
