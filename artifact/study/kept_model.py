"""How the stages that run in one process share a loaded model. Importing this does not import torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from artifact.models.model import Model


class LoadedModel(NamedTuple):
    """A model that has passed the self-check, and what loading and checking it add to each of its manifests."""

    model: "Model"
    back_ends: frozenset[str]
    warnings: list[str]


@dataclass
class KeptModel:
    """Carries a model from one stage to the next. All those stages measure the same model in the same precision."""

    loaded: LoadedModel | None = None
    is_needed_later: bool = False  # Whether another stage follows the one that is running.
