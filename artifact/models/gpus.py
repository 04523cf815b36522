"""Which GPUs a model goes onto. The preflight and the loader both ask here, so they cannot disagree."""

from collections.abc import Sequence
from typing import NamedTuple

from artifact.base.schema import Dtype

BYTES = {"bf16": 2, "fp32": 4}
SLACK = 1.05  # Of the weights, for fragmentation.
WORKING_GB = 3  # On each device, for activations and the libraries.
USE_THE_CPU = "set CUDA_VISIBLE_DEVICES=-1 to use the CPU"


class Gpu(NamedTuple):
    number: int  # torch's index.
    label: str  # What CUDA_VISIBLE_DEVICES calls it.
    name: str
    free_gb: float
    fault: str = ""  # Why it cannot be used, to follow its name in a sentence.

    def __str__(self) -> str:
        return f"GPU {self.label} ({self.name})"

    @property
    def room_gb(self) -> float:
        """For weights."""
        return self.free_gb - WORKING_GB


def weights_gb(billions: float, dtype: Dtype) -> float:
    return billions * BYTES[dtype] * SLACK


def needed_gb(billions: float, dtype: Dtype) -> float:
    """On one device."""
    return weights_gb(billions, dtype) + WORKING_GB


def usable(cards: Sequence[Gpu]) -> list[Gpu]:
    """Return the cards that work, freest first."""
    return sorted((card for card in cards if not card.fault), key=lambda card: -card.free_gb)


def holding(cards: Sequence[Gpu], billions: float, dtype: Dtype) -> list[Gpu]:
    """Return the fewest cards that hold a model, freest first, or none if all of them together do not."""
    working = usable(cards)
    choices = (working[:count] for count in range(1, len(working) + 1))
    return next((some for some in choices if sum(card.room_gb for card in some) >= weights_gb(billions, dtype)), [])


def none_usable(cards: Sequence[Gpu]) -> str | None:
    """If there are cards and none works, say why, and what to do."""
    return f"{_faults(cards)}Use a GPU without that fault, or {USE_THE_CPU}." if cards and not usable(cards) else None


def why_not(cards: Sequence[Gpu], billions: float, dtype: Dtype) -> str:
    """Say why these cards do not hold a model, and what to do."""
    working = usable(cards)
    needed, free = weights_gb(billions, dtype) + WORKING_GB * len(working), sum(card.free_gb for card in working)
    return none_usable(cards) or (
        f"In {dtype} it needs {needed:.1f} GB of GPU memory, and {free:.1f} are free. {_faults(cards)}"
        f"Free some, use a larger machine, or {USE_THE_CPU}."
    )


def _faults(cards: Sequence[Gpu]) -> str:
    return "".join(f"{card} {card.fault}. " for card in cards if card.fault)
