"""Which GPUs a model is placed on. The preflight check and the loader both use this, so they cannot disagree.

It does not import torch. `devices.py` asks torch which GPUs there are.
"""

from collections.abc import Sequence
from typing import NamedTuple

from artifact.base.schema import Dtype

BYTES = {"bf16": 2, "fp32": 4}
SLACK = 1.05  # The weights' size is multiplied by this, to allow for fragmentation.
WORKING_GB = 3  # Reserved on each device for activations and the libraries.
USE_THE_CPU = "set CUDA_VISIBLE_DEVICES=-1 to use the CPU"


class Gpu(NamedTuple):
    """One visible GPU and its free memory."""

    number: int  # torch's index.
    label: str  # What CUDA_VISIBLE_DEVICES calls it.
    name: str
    free_gb: float
    fault: str = ""  # Why it cannot be used, worded to follow its name in a sentence. Empty if it can.

    def __str__(self) -> str:
        return f"GPU {self.label} ({self.name})"

    @property
    def room_gb(self) -> float:
        """The memory that is available for weights."""
        return self.free_gb - WORKING_GB


def weights_gb(billions: float, dtype: Dtype) -> float:
    """Return the memory that the weights of a model with this many billion parameters take."""
    return billions * BYTES[dtype] * SLACK


def needed_gb(billions: float, dtype: Dtype) -> float:
    """Return the memory that a model needs to run on a single device."""
    return weights_gb(billions, dtype) + WORKING_GB


def usable(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Return the GPUs that have no fault, starting with the one that has the most free memory."""
    return sorted((gpu for gpu in gpus if not gpu.fault), key=lambda gpu: -gpu.free_gb)


def gpus_for_model(gpus: Sequence[Gpu], billions: float, dtype: Dtype) -> list[Gpu]:
    """Return the fewest GPUs that a model fits on, freest first, or none if it does not fit on all of them together."""
    working = usable(gpus)
    choices = (working[:count] for count in range(1, len(working) + 1))
    return next((some for some in choices if sum(gpu.room_gb for gpu in some) >= weights_gb(billions, dtype)), [])


def none_usable(gpus: Sequence[Gpu]) -> str | None:
    """If there are GPUs but none is usable, return a message with the causes and the fix."""
    return f"{_faults(gpus)}Use a GPU without that fault, or {USE_THE_CPU}." if gpus and not usable(gpus) else None


def does_not_fit_message(gpus: Sequence[Gpu], billions: float, dtype: Dtype) -> str:
    """Return a message that says why a model does not fit on these GPUs, and what to do."""
    working = usable(gpus)
    needed = weights_gb(billions, dtype) + WORKING_GB * len(working)
    free = sum(gpu.free_gb for gpu in working)
    return none_usable(gpus) or (
        f"In {dtype} it needs {needed:.1f} GB of GPU memory, and {free:.1f} are free. {_faults(gpus)}"
        f"Free some, use a larger machine, or {USE_THE_CPU}."
    )


def _faults(gpus: Sequence[Gpu]) -> str:
    return "".join(f"{gpu} {gpu.fault}. " for gpu in gpus if gpu.fault)
