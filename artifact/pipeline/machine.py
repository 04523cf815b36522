"""What this machine offers. Torch is asked in a process of its own, which then gives its memory back."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

import psutil

from artifact.base.errors import CannotRunError
from artifact.base.memory import container_limit
from artifact.models.gpus import Gpu
from artifact.pipeline.subprocesses import ask
from artifact.pipeline.time_estimate import GPU, Rates

LEAST_DRIVER = 580  # For CUDA 13.0, which the locked torch brings.


@dataclass(frozen=True)
class Machine:
    cards: list[Gpu]  # Without any, the CPU runs.
    driver: str | None
    memory_gb: float
    cores: int
    gflops: dict[str, float]  # By precision, on a CPU without bf16 instructions.
    rates: Rates = GPU

    @property
    def driver_too_old(self) -> bool:
        return not self.cards and self.driver is not None and int(self.driver.split(".")[0]) < LEAST_DRIVER


@cache
def inspect() -> Machine:
    found = ask("artifact.pipeline.probe", "torch cannot compute on this machine")
    return Machine(
        **found | {"cards": [Gpu(*card) for card in found["cards"]], "rates": Rates(*found["rates"])},
        driver=driver_version(),
        memory_gb=min(psutil.virtual_memory().total, container_limit()) / 1e9,
    )


def probed_rates() -> Rates | None:
    try:
        return inspect().rates
    except CannotRunError:
        return None


def driver_version() -> str | None:
    """None unless a GPU is visible."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    version = subprocess.run(query, capture_output=True, text=True, check=False).stdout.partition("\n")[0]
    return version if version[:1].isdigit() else None
