"""What a paper declares about its stimuli and measurements, and what a measuring function is given.

`entry` names a function as `module:function`, so that only the stage that runs it imports it. A stage depends on
that module and on all that it imports. `params` are dotted names in params.yaml, where `{profile}` and `{model}`
stand for the stage's own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from artifact.base.schema import Dtype
from artifact.study.params import Params, Profile

if TYPE_CHECKING:
    import pandas as pd

    from artifact.models.model import Model
    from artifact.study.steps import Steps

Tables = dict[str, "pd.DataFrame"]


@dataclass(frozen=True)
class Stimuli:
    """A stage that draws rows with `entry(params, profile)`."""

    name: str
    entry: str
    params: tuple[str, ...]
    fitted_to: str | None = None  # The role of the vision models whose grid of tokens the rows follow.


@dataclass(frozen=True)
class Experiment:
    """A stage that measures one model in one precision with `entry(job)`, which returns tables by name."""

    name: str
    entry: str
    params: tuple[str, ...]
    roles: tuple[str, ...]  # Whose models it measures.
    stimuli: str
    stimuli_for_vision: str | None = None  # If a vision model gets others.
    both_dtypes: bool = False  # Whether it runs in both precisions, whatever the profile's.
    on_request: bool = False  # Whether a profile that has it in its reference runs it only when asked to.
    sampled: bool = False  # Whether seeds draw its samples, so that fp32 takes only `fp32_seeds` of them.
    takes_gradients: bool = False  # Then its weights take their full size in fp32, on a CPU too.
    # Grows about as its work does, given the profile, the number of seeds and whether the model takes images.
    size: Callable[[Profile, int, bool], float] = lambda profile, seeds, vision: seeds
    parts: tuple[tuple[str, ...], ...] = ()  # Its steps in groups, where jobs on several devices may share them.
    # By the format of stored tables: what gives them the columns of the next format.
    upgrades: Mapping[int, Callable[[Tables, Params], Tables]] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Job:
    params: Params
    profile: Profile
    key: str
    dtype: Dtype
    model: "Model"
    stimuli: Any  # The rows of the experiment's stimuli.
    steps: "Steps"

    @property
    def sample_seeds(self) -> list[int]:
        return self.profile.seeds[: self.profile.fp32_seeds] if self.dtype == "fp32" else self.profile.seeds
