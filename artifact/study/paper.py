"""How a paper describes itself to the rest of the package, which knows no paper by name."""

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

RawParams = dict[str, Any]  # params.yaml as plain data, before validation.


@dataclass(frozen=True)
class Role:
    """A list of models under each profile's `models`, such as the text models or the vision models of a paper."""

    vision: bool = False
    needs: tuple[str, ...] = ()  # The dotted sections of params.yaml in which each of its models needs an entry.


@dataclass(frozen=True)
class Published:
    """Where a paper's published values are, and which of them decide whether it reproduced."""

    file: Path
    headline_source: str  # Rows with this `source` set the exit code.
    caveat: str = ""  # A remark that is shown beside any verdict on these values.
    authors_run: Path | None = None  # The cells of a run that the authors recorded.
    # The cells of experiments that the authors recorded and left out of the paper. They never set the exit code.
    unpublished: Path | None = None


@dataclass(frozen=True)
class Alternative:
    """Another value for a choice that a paper leaves open, which `artifact sweep --vary choices` tries."""

    setting: str  # KEY=VALUE, as `--set` takes it.
    roles: tuple[str, ...]  # The roles of the models whose results it can change.


@dataclass(frozen=True)
class PlottedCell:
    """A cell of an exhibit that `artifact compare` plots across runs, with the title of its plot."""

    title: str
    exhibit: str
    cell: str


@dataclass(frozen=True)
class Paper:
    """Everything that one paper declares. Each folder of `artifact/papers/` exports one, as `PAPER`."""

    name: str  # The ids of its exhibits begin with it, except those of its controls, which begin with "control".
    experiments: Sequence[Experiment]
    exhibits: Sequence[Exhibit]
    stimuli: Sequence[Stimuli] = ()
    claims: Sequence[Claim] = ()
    published: Published | None = None
    planted: Sequence[PlantedCase] = ()  # Models with a known mechanism, on which its claims' tests are checked.

    # Our controls on its evidence. The catalog joins all the papers' experiments named `CONTROLS` into one stage.
    controls: Sequence[Experiment] = ()
    control_exhibits: Sequence[Exhibit] = ()

    # What it adds to params.yaml: at the top level, to each profile, to each profile's `models`, and to `claims`.
    # If several papers add `samples` under one name, that section has the fields of them all.
    sections: Mapping[str, type[Section]] = field(default_factory=dict)
    samples: Mapping[str, type[Section]] = field(default_factory=dict)
    roles: Mapping[str, Role] = field(default_factory=dict)
    thresholds: type[Section] = Section
    apart: bool = False  # Whether its experiments have profiles of their own. Others then omit its roles and samples.
    reading: tuple[str, ...] = ()  # The parameters that its exhibits use, beyond those that their experiments read.
    # For each choice of protocol that the paper leaves open, as a dotted parameter: the stored tables that it affects.
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    alternatives: Sequence[Alternative] = ()  # Another defensible value for each of those choices.
    curves: Sequence[PlottedCell] = ()  # What a comparison of runs plots by depth. `#` in a name stands for the layer.
    key_measures: Sequence[PlottedCell] = ()  # What a comparison plots against model size and training step.
    vet: str | None = None  # Names a `module:function(model, params, key)` that warns about a model before it is run.
    conflicts: Callable[[Params], Iterable[Conflict]] = lambda params: ()  # Finds values that contradict each other.
    # Adds the entries for a researcher's own model, given its key, its description and its answer prefix.
    adopt: Callable[[RawParams, str, ModelSpec, str], None] = lambda values, key, spec, answer_prefix: None
    # Limits generated replies to so many tokens. A model with random weights would never end one.
    shorten_replies: Callable[[RawParams, int], None] = lambda values, tokens: None


def exhibits_of(*modules: ModuleType, **common: Any) -> list[Exhibit]:
    """Collect the `EXHIBITS` of these modules in the paper's order, and set `module` and `common` on each."""
    exhibits = [replace(exhibit, module=module.__name__, **common) for module in modules for exhibit in module.EXHIBITS]
    return sorted(exhibits, key=lambda exhibit: exhibit.order)
