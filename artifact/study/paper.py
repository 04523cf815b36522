"""A paper, as the rest of the package knows it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from artifact.base.schema import Section
from artifact.models.spec import ModelSpec
from artifact.study.claims import Claim
from artifact.study.exhibit import Exhibit
from artifact.study.experiment import Experiment, Stimuli
from artifact.study.params import Conflict, Params
from artifact.study.planted_cases import PlantedCase

Values = dict[str, Any]  # params.yaml as plain data.


@dataclass(frozen=True)
class Role:
    """A list of models under each profile's `models`."""

    vision: bool = False
    needs: tuple[str, ...] = ()  # The dotted sections in which each of those models has an entry.


@dataclass(frozen=True)
class Published:
    file: Path
    headline_source: str  # Rows with this `source` set the exit code.
    caveat: str = ""  # Said beside any verdict on these values.
    authors_run: Path | None = None  # The cells of a run that the authors recorded.


@dataclass(frozen=True)
class Alternative:
    setting: str  # As `--set` takes it.
    roles: tuple[str, ...]  # Whose models it bears on.


@dataclass(frozen=True)
class Measure:
    title: str
    exhibit: str
    cell: str


@dataclass(frozen=True)
class Paper:
    name: str  # Begins the id of each of its exhibits.
    experiments: Sequence[Experiment]
    exhibits: Sequence[Exhibit]
    stimuli: Sequence[Stimuli] = ()
    claims: Sequence[Claim] = ()
    published: Published | None = None
    planted: Sequence[PlantedCase] = ()

    # What it adds to params.yaml: at the top, to each profile, to each profile's `models`, and to `claims`.
    sections: Mapping[str, type[Section]] = field(default_factory=dict)
    samples: Mapping[str, type[Section]] = field(default_factory=dict)
    roles: Mapping[str, Role] = field(default_factory=dict)
    apart: bool = False  # Whether it runs only in profiles of its own. Others then lack its roles and samples.
    thresholds: type[Section] = Section
    reading: tuple[str, ...] = ()  # The parameters that its exhibits use, beyond those of their experiments.
    # For each open choice of protocol, as a dotted parameter, the stored tables that it bears on.
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    alternatives: Sequence[Alternative] = ()  # Another defensible value for each of them.
    curves: Sequence[Measure] = ()  # What a comparison of runs draws by depth. `#` in a name stands for the layer.
    key_measures: Sequence[Measure] = ()  # What it draws against size and training step.
    vet: str | None = None  # As `module:function(model, params, key)`: cautions about a model before it is measured.
    conflicts: Callable[[Params], Iterable[Conflict]] = lambda params: ()
    # Adds the entries for a researcher's own model, given its key, its description and its answer prefix.
    adopt: Callable[[Values, str, ModelSpec, str], None] = lambda values, key, spec, answer_prefix: None
    # Cuts generated replies to so many tokens, for models with random weights, which never end one.
    shorten_replies: Callable[[Values, int], None] = lambda values, tokens: None


def exhibits_of(*modules: ModuleType, **common: Any) -> list[Exhibit]:
    """Return the `EXHIBITS` of these modules in a paper's order, each marked with its module."""
    found = [replace(exhibit, module=module.__name__, **common) for module in modules for exhibit in module.EXHIBITS]
    return sorted(found, key=lambda exhibit: exhibit.order)
