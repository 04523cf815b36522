"""How a paper declares its stimuli and experiments, and what a measuring function is given.

Each declaration becomes a stage of the pipeline. Its `entry` names a function as `module:function`, so that only the
stage that runs it has to import it. The stage is out of date when that module, or anything that it imports, changes.
Its `params` are the dotted names in params.yaml that it reads, in which `{profile}` and `{model}` stand for the stage's
profile and model. For example, `"profiles.{profile}.seeds"` makes a stage depend on the seeds of its profile.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from artifact.base.schema import Dtype
from artifact.study.params import Params, Profile

if TYPE_CHECKING:
    import pandas as pd

    from artifact.models.model import Model
    from artifact.study.steps import Steps

Tables = dict[str, "pd.DataFrame"]
CONTROLS = "controls"  # The stage that the papers' cheaper controls share, so that a model is loaded once for them all.


class Workload(NamedTuple):
    """Roughly how much a stage computes. It serves time estimates and scheduling, so a factor of two is near enough."""

    tokens: float
    passes: float = 0  # Forward passes of one or a few tokens, as in generation, which cost more than their tokens do.


@dataclass(frozen=True)
class Stimuli:
    """A stage that generates stimuli, one row for each, by calling `entry(params, profile)`."""

    name: str
    entry: str
    params: tuple[str, ...]
    fitted_to: str | None = None  # For images: the role of the vision models whose token grids they are drawn to fit.


@dataclass(frozen=True)
class Experiment:
    """A stage that measures one model in one precision by calling `entry(job)`, which returns tables by name."""

    name: str
    entry: str
    params: tuple[str, ...]
    roles: tuple[str, ...]  # It measures the models that a profile lists under these roles.
    stimuli: str  # The name of its `Stimuli`. Only a member of a shared stage may leave it empty.
    stimuli_for_vision: str | None = None  # The stimuli of vision models, if they get different ones.
    both_dtypes: bool = False  # Whether it runs in both precisions, whichever the profile has.
    on_request: bool = False  # Whether profiles that are compared with our reference run it only when asked to.
    sampled: bool = False  # Whether its samples are drawn by seed, so that fp32 uses only `fp32_seeds` of the seeds.
    changes_weights: bool = False  # Whether it overwrites the loaded weights. It must then do so in its last steps.
    # Its workload, given the profile, the number of seeds, and the tokens of one image (0 for a text model).
    size: Callable[[Profile, int, int], Workload] = lambda profile, seeds, image_tokens: Workload(200 * seeds)
    parts: tuple[tuple[str, ...], ...] = ()  # The names of its steps, in groups that can run as separate jobs.
    members: tuple["Experiment", ...] = ()  # For a shared stage: each paper's contribution, in the order they run.
    # For each earlier format of stored tables, the function that converts them to the next format.
    upgrades: Mapping[int, Callable[[Tables, Params], Tables]] = field(default_factory=dict, compare=False)

    @property
    def entries(self) -> list[str]:
        """The functions that do the measuring: its `entry`, or those of its members."""
        return [experiment.entry for experiment in self.members or [self]]

    def members_for(self, profile: Profile, model: str) -> list["Experiment"]:
        """Return the members of a shared stage that measure this model."""
        return [member for member in self.members if model in profile.models.of(*member.roles)]

    def measure_members(self, job: "Job") -> Tables:
        """Run a shared stage's members on one loaded model, and return all their tables."""
        tables: Tables = {}
        for member in self.members_for(job.profile, job.key):
            tables |= resolve_name(member.entry)(job)
        return tables


@dataclass(frozen=True)
class Job:
    """Everything that a measuring function is given."""

    params: Params
    profile: Profile
    key: str  # The model's key in params.yaml.
    dtype: Dtype
    model: "Model"
    stimuli: Any  # The rows of the experiment's stimuli.
    steps: "Steps"

    @property
    def sample_seeds(self) -> list[int]:
        """The seeds that draw samples in this precision."""
        return self.profile.sample_seeds(self.dtype)
