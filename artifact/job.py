"""What a measuring stage is given."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from artifact.config import Params, Profile
    from artifact.models.model import Model
    from artifact.schema import Dtype

Tables = dict[str, "pd.DataFrame"]


@dataclass(frozen=True)
class Job:
    params: "Params"
    profile: "Profile"
    key: str
    dtype: "Dtype"
    model: "Model"
    stimuli: dict[str, Any]  # A `datasets.Dataset` for each kind that the stage reads.

    @property
    def sample_seeds(self) -> list[int]:
        return self.profile.seeds[: self.profile.fp32_seeds] if self.dtype == "fp32" else self.profile.seeds
